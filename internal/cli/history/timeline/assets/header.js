// Keeps the top of the page, which is first written as plain HTML, in step with the view.

const totals = countsOf(allEvents, allRows, gaps, { from: -Infinity, to: Infinity });

function countsOf(events, rows, someGaps, range) {
  return {
    warnings: events.filter((event) => event.isWarning).length,
    events: events.length,
    occurrences: events.reduce((sum, event) => sum + occurrencesIn(event, range), 0),
    workloads: rows.length,
    gaps: someGaps.length,
  };
}

// As in the package occurrence: of an Event that began earlier, the first version in the time counts as one.
function occurrencesIn({ marks, first }, { from, to }) {
  const counts = marks.filter(({ time }) => from <= time && time <= to).map((mark) => mark.count);
  if (counts.length === 0) return 0;
  const before = first < Math.max(from, timeAt(data.since)) ? counts.reduce((a, b) => Math.min(a, b)) - 1 : 0;
  return counts.reduce((a, b) => Math.max(a, b)) - before;
}

let countedEvents;

function renderCounts() {
  if (countedEvents === view.listed) return;
  countedEvents = view.listed;
  // An end of the axis stands for all that lies beyond it.
  const range = { from: view.from > wholeRange.from ? view.from : -Infinity, to: view.to < wholeRange.to ? view.to : Infinity };
  const inView = countsOf(view.listed, view.rows, gaps.filter((gap) => touches(gap, range)), range);
  for (const [name, count] of Object.entries(inView)) {
    const whole = count === totals[name] ? [] : [element("small", "", ` of ${withCommas(totals[name])}`)];
    byId(`count-${name}`).replaceChildren(withCommas(count), ...whole);
  }
}

function renderStatedTimes() {
  for (const zone of document.querySelectorAll(".zone")) {
    const nodes = [...zone.parentElement.querySelectorAll("time")];
    const lastZone = zoneName(Number(nodes.at(-1).dataset.at));
    for (const node of nodes) {
      const time = Number(node.dataset.at);
      node.textContent = zoneName(time) === lastZone ? formatTime(time) : formatWithZone(time);
    }
    zone.textContent = lastZone;
  }
}

// A gap of seconds is less than a pixel of a week.
function addGapButtons() {
  document.querySelectorAll("#gaps .when").forEach((when, i) => {
    const button = element("button", "", "Show");
    button.title = "Zoom to this gap";
    button.addEventListener("click", () => zoomAround(gaps[i]));
    when.before(button);
  });
}

function addClusterKey() {
  const shortened = clusterNames.filter((name) => name && clusterTags.get(name) !== name);
  if (!hasSeveralClusters || shortened.length === 0) return;
  byId("clusters").append(...shortened.map((name) => element("li", "", ...clusterElements(name), " ", element("bdi", "", shorten(name)))));
  byId("clusters").hidden = false;
}
