// The mouse on the chart: hover to peek, click to choose, drag or scroll to zoom.

const SHORTEST_DRAG = 5;
const MARK_REACH = 9;

let dragStart = null; // a clientX

function timeUnder(clientX) {
  const { left, width } = plot.getBoundingClientRect();
  return view.from + clamp((clientX - left) / width, 0, 1) * rangeLength();
}

const timeWithinReach = () => (MARK_REACH / plot.clientWidth) * rangeLength();

// targetUnder returns the row under the pointer, and the nearest mark if one is within reach.
function targetUnder(pointer) {
  if (pointer.target !== plot) return {};
  const y = pointer.clientY - byId("row-space").getBoundingClientRect().top;
  const row = view.rows.find(({ top, height }) => y < top + height);
  const lane = row?.lanes.find((candidate) => Math.abs(candidate.y - y) <= LANE_HEIGHT / 2);
  const time = timeUnder(pointer.clientX);
  let nearest = { row };
  let reach = timeWithinReach();
  for (const event of lane?.events ?? []) {
    for (const mark of event.marks) {
      const distance = Math.abs(mark.time - time);
      if (distance >= reach) continue;
      reach = distance;
      nearest = { row, event, mark };
    }
  }
  return nearest;
}

function tooltipLines(pointer) {
  const { row, event, mark } = targetUnder(pointer);
  if (event) {
    return [
      element("div", typeClass(event), reasonElement(event), ` at ${withOffset(formatClock(mark.time), mark.time)}`),
      element("div", "hint", ...clusterElements(event.row.cluster), shorten(objectName(event))),
      ownDirection(element("div", "", shorten(mark.message))),
    ];
  }
  const time = timeUnder(pointer.clientX);
  const near = { from: time - timeWithinReach(), to: time + timeWithinReach() };
  const gap = gaps.find((candidate) => touches(candidate, near) && (!row || gapConcerns(candidate, row.workload)));
  if (!gap) return [];
  return [element("b", "", "Events may be missing here"), element("div", "cause", shorten(gap.cause))];
}

function showTooltip(pointer) {
  const tooltip = byId("tooltip");
  const lines = tooltipLines(pointer);
  tooltip.replaceChildren(...lines);
  tooltip.hidden = lines.length === 0;
  tooltip.style.left = pixels(0); // Measures the tooltip where no edge squeezes it.
  tooltip.style.left = pixels(Math.min(pointer.clientX + 12, innerWidth - tooltip.offsetWidth - 12));
  tooltip.style.top = pixels(pointer.clientY + 16);
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

const isDragging = (pointer) => dragStart !== null && Math.abs(pointer.clientX - dragStart) >= SHORTEST_DRAG;

function showSelection(pointer) {
  const { left, right } = plot.getBoundingClientRect();
  const end = clamp(pointer.clientX, left, right);
  const selection = byId("selection");
  selection.style.left = pixels(Math.min(dragStart, end) - byId("chart").getBoundingClientRect().left);
  selection.style.width = pixels(Math.abs(end - dragStart));
  selection.hidden = false;
  hideTooltip();
}

function startDrag(pointer) {
  if (pointer.button !== 0) return;
  dragStart = pointer.clientX;
  pointer.target.setPointerCapture(pointer.pointerId);
}

function finishDrag(pointer) {
  if (isDragging(pointer)) {
    const ends = [timeUnder(dragStart), timeUnder(pointer.clientX)];
    setRange(Math.min(...ends), Math.max(...ends));
  } else if (dragStart !== null) {
    chooseUnder(pointer);
  }
  cancelDrag();
}

function cancelDrag() {
  dragStart = null;
  byId("selection").hidden = true;
}

function chooseUnder(pointer) {
  const { event } = targetUnder(pointer);
  if (!event) return;
  choose(event);
  scrollListTo(event);
}

function turnWheel(wheel) {
  wheel.preventDefault();
  hideTooltip();
  const pixelsPerUnit = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (wheel.shiftKey || Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) {
    move(((wheel.deltaX || wheel.deltaY) * pixelsPerUnit) / plot.clientWidth);
  } else {
    zoom(2 ** ((wheel.deltaY * pixelsPerUnit) / 300), timeUnder(wheel.clientX));
  }
}

for (const canvas of [plot, histogram]) {
  canvas.addEventListener("pointerdown", startDrag);
  canvas.addEventListener("pointermove", (pointer) => (isDragging(pointer) ? showSelection(pointer) : showTooltip(pointer)));
  canvas.addEventListener("pointerup", finishDrag);
  canvas.addEventListener("pointercancel", cancelDrag);
  canvas.addEventListener("pointerleave", hideTooltip);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
}
