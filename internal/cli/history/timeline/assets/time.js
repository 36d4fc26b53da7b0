// Times as text, in UTC or the reader's zone, and the ticks of the axis. A time is in Unix milliseconds.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const TICK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 30, 90, 180, 365].map((n) => n * DAY),
];

const zoneOffset = (time) => (view.localTime ? -new Date(time).getTimezoneOffset() * MINUTE : 0);

function dateAndClock(time) {
  const [date, clock] = new Date(time + zoneOffset(time)).toISOString().split("T");
  return [date, clock.slice(0, "00:00:00".length)];
}

const formatDate = (time) => dateAndClock(time)[0];
const formatClock = (time) => dateAndClock(time)[1];
const formatTime = (time) => dateAndClock(time).join(" ");
const formatWithZone = (time) => `${formatTime(time)} ${zoneName(time)}`;

const zoneName = (time) => (zoneOffset(time) === 0 ? "UTC" : `UTC${formatOffset(time)}`);

function formatOffset(time) {
  const offset = zoneOffset(time);
  return (offset < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16);
}

// When the clocks go back, an hour comes twice. So on a page that spans such a change, a time has its offset.
const withOffset = (text, time) => (view.hasSeveralZones ? `${text} ${formatOffset(time)}` : text);

// ticksBetween returns up to about `most` round times, each with a label.
function ticksBetween(from, to, most) {
  const shortestStep = (to - from) / most;
  const step = TICK_STEPS.find((candidate) => candidate >= shortestStep) ?? Math.ceil(shortestStep / DAY) * DAY;
  const offsets = new Set([zoneOffset(to)]);
  for (let time = from; time < to; time += step) offsets.add(zoneOffset(time));
  // A time is round by the clock that holds at that time.
  const times = [];
  for (const offset of offsets) {
    for (let time = Math.ceil((from + offset) / step) * step - offset; time <= to; time += step) {
      if (zoneOffset(time) === offset) times.push(time);
    }
  }
  times.sort((a, b) => a - b);
  const hasRoom = (time, i) => i === 0 || time - times[i - 1] >= 0.9 * shortestStep;
  return times.filter(hasRoom).map((time) => ({ time, label: tickLabel(time, step) }));
}

function tickLabel(time, step) {
  const [date, clock] = dateAndClock(time);
  if (step >= DAY || clock === "00:00:00") return date;
  return withOffset(step < MINUTE ? clock : clock.slice(0, "00:00".length), time);
}
