// Splits each row into lanes, so that the chart names what went wrong without a click.

const LANE_HEIGHT = 18; // as in page.css
const SHORTEST_ROW = 44;
const ROW_PADDING = 6;
const MOST_WARNING_LANES = 4;
const STORY_REASONS = ["RolloutStarted", "NodeNotReady", "Recovered"];

// layOutRows returns a row for each workload of some Events, with its lanes and its place. Those with Warnings come first.
function layOutRows(events) {
  const byWorkload = grouped(events, (event) => event.row);
  const rows = allRows.filter((workload) => byWorkload.has(workload)).map((workload) => {
    const lanes = [...warningLanes(byWorkload.get(workload)), ...normalLanes(byWorkload.get(workload), workload)];
    return { workload, lanes, isWarning: lanes[0].isWarning };
  });
  // Going by all the Warnings of a workload keeps the order steady during a zoom.
  rows.sort((a, b) => b.isWarning - a.isWarning || b.workload.warnings - a.workload.warnings);

  const titleHeight = cssPixels("--title-height");
  let top = 0;
  for (const row of rows) {
    const { lanes } = row;
    const height = Math.max(titleHeight + lanes.length * LANE_HEIGHT + 2 * ROW_PADDING, SHORTEST_ROW);
    lanes.forEach((lane, i) => {
      lane.y = top + (titleHeight + height) / 2 + (i - (lanes.length - 1) / 2) * LANE_HEIGHT;
    });
    Object.assign(row, { top, height });
    top += height;
  }
  return rows;
}

const heightOf = (rows) => rows.reduce((sum, row) => sum + row.height, 0);

function grouped(events, keyOf) {
  const groups = new Map();
  for (const event of events) {
    const key = keyOf(event);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(event);
  }
  return groups;
}

// The commonest reasons get a lane each, and the rest share one.
function warningLanes(events) {
  const byReason = grouped(events.filter((event) => event.isWarning), (event) => event.reason);
  const groups = [...byReason.values()].sort((a, b) => b.length - a.length);
  const rest = groups.splice(MOST_WARNING_LANES - 1).flat();
  return makeLanes([...groups, rest], "Other Warnings");
}

// What changed, a node's death and the end of a problem get a lane each. The workload's other Events lie apart from those of its pods.
function normalLanes(events, workload) {
  const told = STORY_REASONS.map((reason) => events.filter((event) => !event.isWarning && event.reason === reason));
  const normal = events.filter((event) => !event.isWarning && !STORY_REASONS.includes(event.reason));
  const isOwn = (event) => event.kind === workload.kind && event.name === workload.name;
  const own = normal.filter(isOwn);
  const others = normal.filter((event) => !isOwn(event));
  return [...makeLanes([...told, own], workload.kind), ...makeLanes([others], kindsLabel(others))];
}

const kindsLabel = (events) => (events.some((event) => event.kind === "Pod") ? "Pods" : "Other Events");

// A lane is named after its reason, or else gets the label for a mix.
function makeLanes(groups, mixedLabel) {
  const lanes = [];
  for (const events of groups) {
    if (events.length === 0) continue;
    const { reason, isWarning } = events[0];
    const hasOneReason = events.every((event) => event.reason === reason);
    lanes.push({ events, isWarning, label: hasOneReason ? reason : mixedLabel, y: 0 });
  }
  return lanes;
}
