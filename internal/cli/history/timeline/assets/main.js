// Connects the controls, and starts the page.

let renderIsPending = false;

function render() {
  renderIsPending = false;
  renderCounts();
  renderChart();
  renderList();
  renderDetails();
}

function requestRender() {
  if (renderIsPending) return;
  renderIsPending = true;
  requestAnimationFrame(render);
}

const applyFilter = () => setFilter(byId("filter").value, byId("warnings-only").checked);

// The rows are taller in a narrow window.
function fitWindow() {
  view.tallestRows = heightOf(layOutRows(view.matching));
  layOut();
  render();
}

function setPrinting(printing) {
  view.printing = printing;
  fitWindow();
}

const actions = {
  earlier: () => move(-0.25),
  later: () => move(0.25),
  "zoom-in": () => zoom(0.5),
  "zoom-out": () => zoom(2),
  fit: fitRange,
  reset: resetView,
};
for (const [id, action] of Object.entries(actions)) {
  byId(id).addEventListener("click", action);
}
onKeys(document, {
  ArrowLeft: actions.earlier,
  ArrowRight: actions.later,
  "+": actions["zoom-in"],
  "=": actions["zoom-in"],
  "-": actions["zoom-out"],
  0: actions.reset,
  "/": () => byId("filter").focus(),
});

// In the filter, those keys are for typing.
byId("filter").addEventListener("keydown", (press) => press.stopPropagation());
byId("filter").addEventListener("input", applyFilter);
byId("warnings-only").addEventListener("change", applyFilter);
byId("local-time").addEventListener("change", () => setZone(byId("local-time").checked));
rowScroller.addEventListener("scroll", requestRender);
list.addEventListener("scroll", requestRender);
addEventListener("resize", fitWindow);
addEventListener("popstate", showViewInAddress);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
matchMedia("print").addEventListener("change", fitWindow); // Only now do the width and the colors of the paper apply.

document.querySelector("main").hidden = false;
addGapButtons();
addClusterKey();
showViewInAddress();
