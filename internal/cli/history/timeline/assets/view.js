// What the reader has chosen to see: the range, the filter, the zone and one Event.

const SHORTEST_RANGE = 5 * SECOND;

// withMargin leaves room for the marks at both ends.
function withMargin(from, to) {
  const margin = Math.round(Math.max((to - from) * 0.02, SHORTEST_RANGE / 2));
  return { from: from - margin, to: to + margin };
}

const wholeRange = withMargin(timeAt(0), timeAt(data.length));

// A post-mortem starts with the first thing that went wrong.
const firstWarning = allEvents.find((event) => event.isWarning) ?? null;

const view = {
  ...wholeRange,
  query: "",
  warningsOnly: false,
  localTime: false,
  chosen: null,
  printing: false,
  matching: [], // the Events that pass the filter
  listed: [], // those of them that are in the range
  rows: [],
  tallestRows: 0, // the height of the rows without a zoom
  hasSeveralZones: false, // the page's times span a change of the clocks
};

const rangeLength = () => view.to - view.from;
const isZoomed = () => view.from > wholeRange.from || view.to < wholeRange.to;
const isInRange = (event) => event.start <= view.to && event.end >= view.from;
const touches = (gap, range) => gap.from <= range.to && gap.to >= range.from;

function changed() {
  requestRender();
  keepViewInAddress();
}

// setRange rounds to milliseconds, which the address holds exactly.
function setRange(from, to) {
  const length = Math.round(clamp(to - from, SHORTEST_RANGE, wholeRange.to - wholeRange.from));
  view.from = Math.round(clamp((from + to - length) / 2, wholeRange.from, wholeRange.to - length));
  view.to = view.from + length;
  view.listed = view.matching.filter(isInRange);
  layOut();
  changed();
}

function layOut() {
  view.rows = layOutRows(view.listed);
}

// zoom multiplies the length of the range, and keeps the anchor where it is on screen.
function zoom(factor, anchor = defaultAnchor()) {
  const scale = Math.max(factor, SHORTEST_RANGE / rangeLength());
  setRange(anchor - (anchor - view.from) * scale, anchor + (view.to - anchor) * scale);
}

function defaultAnchor() {
  const mark = view.chosen?.marks.find(({ time }) => view.from <= time && time <= view.to);
  return mark?.time ?? (view.from + view.to) / 2;
}

function zoomAround(gap) {
  const [from, to] = [gap.from, gap.to].map(onAxis);
  const margin = Math.max(to - from, 10 * SECOND);
  setRange(from - margin, to + margin);
}

function move(fraction) {
  const distance = rangeLength() * fraction;
  setRange(view.from + distance, view.to + distance);
}

function fitRange() {
  if (view.matching.length === 0) return;
  const end = view.matching.reduce((latest, event) => Math.max(latest, event.end), -Infinity);
  const { from, to } = withMargin(onAxis(view.matching[0].start), end);
  setRange(from, to);
}

// resetView leaves the zone, which hides nothing.
function resetView() {
  setFilter("", false);
  setRange(wholeRange.from, wholeRange.to);
  choose(view.chosen ?? firstWarning);
}

function setFilter(query, warningsOnly) {
  Object.assign(view, { query, warningsOnly });
  // Setting the same value would end a composition in an input method.
  if (byId("filter").value !== query) byId("filter").value = query;
  byId("warnings-only").checked = warningsOnly;

  const matches = filterFor(query, warningsOnly);
  view.matching = allEvents.filter(matches);
  view.tallestRows = heightOf(layOutRows(view.matching));
  if (view.chosen && !matches(view.chosen)) view.chosen = null;
  rowScroller.scrollTop = 0;
  setRange(view.from, view.to);
}

function setZone(localTime) {
  view.localTime = localTime;
  byId("local-time").checked = localTime;
  const offset = zoneOffset(timeAt(data.length));
  view.hasSeveralZones = zoneOffset(timeAt(0)) !== offset || allEvents.some((event) => zoneOffset(event.start) !== offset);
  renderStatedTimes();
  changed();
}

function choose(event) {
  view.chosen = event;
  byId("lost-link").hidden = true;
  changed();
}
