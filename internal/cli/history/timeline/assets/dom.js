// Small helpers. Text enters the page only as text nodes, so it is never markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const pixels = (n) => `${n}px`;
const clamp = (n, low, high) => Math.min(Math.max(n, low), high);
const withCommas = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${withCommas(n)} ${noun}${n === 1 ? "" : "s"}`;
const typeClass = (thing) => (thing.isWarning ? "warning" : "normal");

// Laying out a very long message is slow, and one line shows little of it.
const shorten = (text, most = 400) => (text.length > most ? `${text.slice(0, most)}…` : text);

// ownDirection lets a block of text run from right to left if its first letters do.
function ownDirection(node) {
  node.dir = "auto";
  return node;
}

// cssPixels reads a length that page.css sets by the width of the window.
const cssPixels = (name) => parseFloat(getComputedStyle(document.documentElement).getPropertyValue(name));

// onKeys runs the action that is named after the pressed key.
function onKeys(node, actions) {
  node.addEventListener("keydown", (press) => {
    const action = actions[press.key];
    if (!action || press.ctrlKey || press.metaKey || press.altKey) return;
    press.preventDefault();
    action();
  });
}
