// The list of the Events in view. Only the lines in sight are in the DOM.

const MOST_PRINTED_ITEMS = 1000;

const list = byId("list");
const itemHeight = () => cssPixels("--item-height");
const itemsInSight = () => Math.ceil(list.clientHeight / itemHeight());
const reasonElement = (event) => element("span", "reason", element("bdi", "", shorten(event.reason)));

let renderedEvents = [];

function renderList() {
  byId("in-view").textContent = listHeading();
  byId("list-space").style.height = pixels(view.listed.length * itemHeight());
  if (renderedEvents !== view.listed) scrollListNearChosen();
  renderedEvents = view.listed;

  const showsDates = formatDate(Math.min(allEvents[0].start, timeAt(0))) !== formatDate(timeAt(data.length));
  const format = (time) => withOffset(showsDates ? formatTime(time) : formatClock(time), time);
  list.style.setProperty("--time-width", `${format(timeAt(0)).length * 0.93}ch`);

  const first = view.printing ? 0 : Math.floor(list.scrollTop / itemHeight());
  const count = view.printing ? MOST_PRINTED_ITEMS : itemsInSight() + 1;
  const items = view.listed.slice(first, first + count).map((event, i) => itemElement(event, first + i, format));
  byId("list-space").replaceChildren(...items);
  list.setAttribute("aria-activedescendant", items.find((item) => item.ariaSelected === "true")?.id ?? "");
}

function listHeading() {
  const shown = view.listed.length;
  const total = counted(allEvents.length, "Event");
  const parts = [shown === allEvents.length ? total : `${withCommas(shown)} of ${total} in view`];
  if (view.printing && view.query) parts.push(`filter: ${view.query}`);
  if (view.printing && view.warningsOnly) parts.push("Warnings only");
  if (view.printing && shown > MOST_PRINTED_ITEMS) parts.push(`the first ${withCommas(MOST_PRINTED_ITEMS)} are printed`);
  return parts.join(" · ");
}

function itemElement(event, index, format) {
  const item = element(
    "div",
    `item ${typeClass(event)}`,
    element("span", "time", format(event.start)),
    reasonElement(event),
    element("span", "object", ...clusterElements(event.row.cluster), shorten(objectName(event))),
    ownDirection(element("span", "message", shorten(event.message))),
    element("span", "count", event.count > 1 ? `×${withCommas(event.count)}` : ""),
  );
  item.id = `item-${index}`;
  item.role = "option";
  item.ariaSelected = event === view.chosen;
  item.ariaPosInSet = index + 1;
  item.ariaSetSize = view.listed.length;
  item.ariaDescription = event.type;
  item.style.top = pixels(index * itemHeight());
  item.addEventListener("click", () => chooseItem(index));
  return item;
}

function chooseItem(index) {
  const event = view.listed[clamp(index, 0, view.listed.length - 1)];
  if (!event) return;
  choose(event);
  scrollListTo(event);
  scrollChartTo(event);
}

const chooseItemAfter = (steps) => chooseItem(view.listed.indexOf(view.chosen) + steps);

// When the list changes, the reader's place is the chosen Event, or else the top.
function scrollListNearChosen() {
  const linesAbove = 2;
  list.scrollTop = (view.listed.indexOf(view.chosen) - linesAbove) * itemHeight();
}

function scrollListTo(event) {
  const top = view.listed.indexOf(event) * itemHeight();
  list.scrollTop = clamp(list.scrollTop, top + itemHeight() - list.clientHeight, top);
}

onKeys(list, {
  ArrowDown: () => chooseItemAfter(1),
  ArrowUp: () => chooseItemAfter(-1),
  PageDown: () => chooseItemAfter(itemsInSight() - 1),
  PageUp: () => chooseItemAfter(1 - itemsInSight()),
  Home: () => chooseItem(0),
  End: () => chooseItem(Infinity),
});
