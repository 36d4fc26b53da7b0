// Everything that the page knows about the chosen Event.

const MOST_EARLIER_MESSAGES = 100;

let detailed = {};

function renderDetails() {
  // Rendering again would lose the text that the reader has selected.
  if (detailed.event === view.chosen && detailed.localTime === view.localTime) return;
  detailed = { event: view.chosen, localTime: view.localTime };

  const details = byId("details");
  const event = view.chosen;
  details.scrollTop = 0;
  if (!event) {
    details.replaceChildren(element("p", "hint", "Choose an Event in the chart or in the list to see its details."));
    return;
  }
  details.replaceChildren(
    element("h2", typeClass(event), element("span", "reason", element("bdi", "", event.reason)), element("small", "", event.type)),
    element("p", "message", event.message),
    element("dl", "", ...facts(event).flatMap(factElements)),
    ...earlierMessages(event),
  );
}

function facts(event) {
  const { row } = event;
  const guess = event.workloadIsGuessed ? " (matched by name)" : "";
  const workload = objectName(row) === objectName(event) ? "" : objectName(row) + guess;
  return [
    ["Object", objectName(event)],
    ["Count", withCommas(event.count)],
    ["First", formatWithZone(event.first)],
    ["Last", formatWithZone(event.last)],
    ["Drawn at", event.end === event.last ? "" : formatWithZone(event.end)],
    ["Node", event.node],
    ["Component", event.component],
    ["Field", event.fieldPath],
    ["Workload", workload],
    ["Namespace", row.namespace],
    ["Cluster", row.cluster],
  ];
}

const factElements = ([name, value]) => (value ? [element("dt", "", name), element("dd", "", element("bdi", "", value))] : []);

// An Event that combines similar ones changes its message as it recurs.
function earlierMessages({ marks }) {
  const replaced = marks.filter((mark, i) => i + 1 < marks.length && marks[i + 1].message !== mark.message);
  if (replaced.length === 0) return [];
  const shown = replaced.slice(-MOST_EARLIER_MESSAGES).reverse();
  const note = shown.length < replaced.length ? ` (the last ${shown.length} of ${withCommas(replaced.length)})` : "";
  const items = shown.map((mark) => element("li", "", formatWithZone(mark.time), element("p", "message", mark.message)));
  return [element("h3", "", `Earlier messages${note}`), element("ol", "", ...items)];
}
