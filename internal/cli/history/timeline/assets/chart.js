// The chart: an axis, and the rows that are scrolled into sight. No other row is in the DOM.

const TICK_SPACING = 75;
const OFFSET_WIDTH = 40;
const FEWEST_TICKS = 5;
const TICK_LABEL_HEIGHT = 24;
const TALLEST_PRINTED_CHART = 4000;

const rowScroller = byId("row-scroller");
const plot = byId("plot");
const histogram = byId("histogram");

function renderChart() {
  const fullHeight = heightOf(view.rows);
  const shownHeight = view.printing ? Math.min(fullHeight, TALLEST_PRINTED_CHART) : fullHeight;
  // The chart keeps its height during a zoom, or it would slip from under the pointer.
  rowScroller.style.height = view.printing ? "" : pixels(Math.max(view.tallestRows, SHORTEST_ROW));
  const height = view.printing ? Math.max(shownHeight, SHORTEST_ROW) : rowScroller.clientHeight;
  byId("row-space").style.height = pixels(Math.max(shownHeight, height));
  byId("no-match").hidden = fullHeight > 0;
  byId("no-match").textContent = whyNoRows();
  byId("more-rows").hidden = shownHeight === fullHeight;

  const top = view.printing ? 0 : clamp(rowScroller.scrollTop, 0, Math.max(fullHeight - height, 0));
  const width = Math.max(plot.clientWidth, 1);
  const rows = view.rows.filter((row) => row.top < top + height && row.top + row.height > top);
  const ticks = ticksBetween(view.from, view.to, Math.max(width / (TICK_SPACING + (view.hasSeveralZones ? OFFSET_WIDTH : 0)), FEWEST_TICKS));

  renderScale(ticks, width);
  byId("rows").replaceChildren(...rows.map(rowElement));
  plot.style.top = pixels(top);
  plot.style.height = pixels(height);
  paintRows(new Painter(plot, width, height, top), rows, ticks);
}

function whyNoRows() {
  if (view.matching.length === 0) return "No Events match the filter.";
  const found = view.matching.length < allEvents.length ? "No Events in this time match the filter." : "No Events in this time.";
  return gapsInRange().length > 0 ? `${found} Some may be missing.` : found;
}

const gapsInRange = () => gaps.filter((gap) => touches(gap, view));

function renderScale(ticks, width) {
  // The margins of the axis may reach into another day.
  const ends = [view.from, view.to].map(onAxis);
  const spanOf = (format) => [...new Set(ends.map(format))].join(" to ");
  byId("day").replaceChildren(element("span", "", spanOf(formatDate)), " · ", element("span", "", spanOf(zoneName)));
  histogram.parentElement.style.width = pixels(width);

  const height = histogram.clientHeight;
  const painter = new Painter(histogram, width, height);
  painter.grid(ticks, TICK_LABEL_HEIGHT);
  painter.gaps(gapsInRange(), TICK_LABEL_HEIGHT, height - TICK_LABEL_HEIGHT);
  painter.histogram(view.listed, height - TICK_LABEL_HEIGHT - 2);
  painter.gapFlags(gapsInRange(), TICK_LABEL_HEIGHT);

  byId("ticks").replaceChildren(...labelsWithRoom(ticks, painter).map(tickElement));
}

function labelsWithRoom(ticks, painter) {
  let free = 0;
  return ticks.filter(({ time, label }) => {
    const half = label.length * 3.5;
    const hasRoom = painter.x(time) - half >= free && painter.x(time) + half <= painter.width;
    if (hasRoom) free = painter.x(time) + half;
    return hasRoom;
  });
}

function tickElement({ time, label }) {
  const node = element("span", "", label);
  node.style.left = `${((time - view.from) / rangeLength()) * 100}%`;
  return node;
}

function rowElement(row) {
  const { cluster, namespace, kind, name } = row.workload;
  const place = [kind, namespace].filter(Boolean).flatMap((text) => [" · ", element("bdi", "", shorten(text))]).slice(1);
  const title = ownDirection(element("b", "", shorten(name || "(no name)")));
  const workload = element("div", "workload", title, element("small", "", ...clusterElements(cluster), ...place));
  workload.title = [name, kind, namespace, cluster].filter(Boolean).map((text) => shorten(text)).join("\n");
  const lanes = element("div", "lanes", ...row.lanes.map(laneElement));
  const node = element("div", `row ${typeClass(row)}`, element("div", "label", workload, lanes));
  node.style.top = pixels(row.top);
  node.style.height = pixels(row.height);
  return node;
}

function laneElement(lane) {
  const label = shorten(lane.label || "(no reason)");
  const node = ownDirection(element("div", `lane ${typeClass(lane)}`, label));
  node.title = label;
  return node;
}

function paintRows(painter, rows, ticks) {
  painter.grid(ticks);
  const inRange = gapsInRange();
  if (rows.length === 0) painter.gaps(inRange, painter.top, painter.bottom - painter.top);
  for (const row of rows) {
    const shaded = inRange.filter((gap) => gapConcerns(gap, row.workload));
    if (shaded.length > 0) painter.gaps(shaded, row.top, row.height);
    for (const lane of row.lanes) painter.lane(lane);
  }
  const lane = laneOf(view.chosen);
  if (lane) painter.highlight(view.chosen, lane.y);
}

function laneOf(event) {
  const row = view.rows.find(({ workload }) => workload === event?.row);
  return row?.lanes.find((lane) => lane.events.includes(event));
}

function scrollChartTo(event) {
  const y = laneOf(event)?.y;
  if (y === undefined) return;
  const margin = SHORTEST_ROW / 2;
  rowScroller.scrollTop = clamp(rowScroller.scrollTop, y + margin - rowScroller.clientHeight, y - margin);
}
