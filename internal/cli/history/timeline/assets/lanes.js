// Splits each row into lanes, so that the chart names what went wrong without a click.

const LANE_HEIGHT = 18; // as in page.css
const SHORTEST_ROW = 44;
const ROW_PADDING = 6;
const MOST_WARNING_LANES = 4;
const STORY_REASONS = ["RolloutStarted", "NodeNotReady", "Recovered"];

// layOutRows returns the rows that have matching Events, each with its lanes and its place.
function layOutRows(matches) {
  const rows = [];
  let top = 0;
  for (const workload of allRows) {
    const events = workload.events.filter(matches);
    if (events.length === 0) continue;
    const lanes = [...warningLanes(events), ...normalLanes(events, workload)];
    const height = Math.max(lanes.length * LANE_HEIGHT + 2 * ROW_PADDING, SHORTEST_ROW);
    lanes.forEach((lane, i) => {
      lane.y = top + height / 2 + (i - (lanes.length - 1) / 2) * LANE_HEIGHT;
    });
    rows.push({ workload, lanes, top, height, isWarning: lanes[0].isWarning });
    top += height;
  }
  return rows;
}

// The commonest reasons get a lane each, and the rest share one.
function warningLanes(events) {
  const byReason = new Map();
  for (const event of events) {
    if (!event.isWarning) continue;
    if (!byReason.has(event.reason)) byReason.set(event.reason, []);
    byReason.get(event.reason).push(event);
  }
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
