// Paints marks, gaps and the histogram. Marks that share a pixel are painted once.

const BAR_WIDTH = 6;
const STRIPE_SPACING = 8;
const NARROWEST_GAP = 4;
const COLORS = ["card", "grid", "normal", "warning", "gap", "gap-tint", "gap-stripe", "accent"];

class Painter {
  // The painter clears the canvas. Its y starts at top.
  constructor(canvas, width, height, top = 0) {
    const scale = view.printing ? 2 : devicePixelRatio;
    canvas.width = Math.round(width * scale);
    canvas.height = Math.round(height * scale);
    this.pen = canvas.getContext("2d");
    this.pen.scale(scale, scale);
    this.pen.translate(0, -top);
    this.width = width;
    this.top = top;
    this.bottom = top + height;
    const style = getComputedStyle(canvas);
    this.colors = Object.fromEntries(COLORS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  }

  x(time) {
    return ((time - view.from) / rangeLength()) * this.width;
  }

  // column is the pixel of a time, or the edge that the time lies beyond.
  column(time) {
    return clamp(Math.round(this.x(time)), 0, this.width);
  }

  fill(color, x, y, width, height) {
    this.pen.fillStyle = this.colors[color];
    this.pen.fillRect(x, y, width, height);
  }

  grid(ticks, top = this.top) {
    for (const { time } of ticks) {
      this.fill("grid", this.column(time), top, 1, this.bottom - top);
    }
  }

  // gaps shades a band of the chart. Stripes tell a gap from a highlight, also in gray print.
  gaps(shaded, top, height) {
    const { pen } = this;
    const area = new Path2D();
    for (const gap of shaded) {
      const [left, right] = [this.column(gap.from), this.column(gap.to)];
      const widening = Math.max(NARROWEST_GAP - (right - left), 0);
      area.rect(left - widening / 2, top, right - left + widening, height);
    }
    pen.save();
    pen.clip(area);
    this.fill("gap-tint", 0, top, this.width, height);
    pen.beginPath();
    for (let x = -(top % STRIPE_SPACING); x < this.width + height; x += STRIPE_SPACING) {
      pen.moveTo(x, top);
      pen.lineTo(x - height, top + height);
    }
    pen.strokeStyle = this.colors["gap-stripe"];
    pen.stroke();
    pen.restore();
  }

  // gapFlags puts a solid bar above each gap, with a point that shows even if the gap is shorter than a pixel.
  gapFlags(flagged, top) {
    const { pen } = this;
    pen.beginPath();
    for (const gap of flagged) {
      const [left, right] = [this.column(gap.from), this.column(gap.to)];
      const middle = (left + right) / 2;
      pen.rect(left, top - 2, right - left, 2);
      pen.moveTo(middle - 6, top - 2);
      pen.lineTo(middle + 6, top - 2);
      pen.lineTo(middle, top + 6);
    }
    pen.fillStyle = this.colors.gap;
    pen.fill();
  }

  lane({ events, isWarning, y }) {
    const hasMark = new Uint8Array(this.width + 1);
    const hasLine = new Uint8Array(this.width + 1);
    for (const event of events) {
      hasLine.fill(1, this.column(event.start), this.column(event.end));
      for (const { time } of event.marks) {
        if (view.from <= time && time <= view.to) hasMark[this.column(time)] = 1;
      }
    }
    this.pen.globalAlpha = 0.35;
    this.lines(hasLine, y, typeClass({ isWarning }));
    this.pen.globalAlpha = 1;
    for (let x = hasMark.indexOf(1); x >= 0; x = hasMark.indexOf(1, x + 3)) {
      this.mark(x, y, isWarning);
    }
  }

  // lines paints each run of ones. The last column is never one.
  lines(hasLine, y, color) {
    let start = hasLine.indexOf(1);
    while (start >= 0) {
      const end = hasLine.indexOf(0, start);
      this.fill(color, start, y - 1, end - start, 2);
      start = hasLine.indexOf(1, end);
    }
  }

  mark(x, y, isWarning) {
    const { pen } = this;
    pen.beginPath();
    if (isWarning) {
      pen.moveTo(x, y - 6);
      pen.lineTo(x + 6, y + 5);
      pen.lineTo(x - 6, y + 5);
      pen.closePath();
    } else {
      pen.arc(x, y, 3.5, 0, 2 * Math.PI);
    }
    pen.strokeStyle = this.colors.card;
    pen.lineWidth = 1.5;
    pen.stroke();
    pen.fillStyle = this.colors[typeClass({ isWarning })];
    pen.fill();
  }

  // highlight frames an Event, from its first occurrence to its last.
  highlight(event, y) {
    const { pen } = this;
    const radius = 9;
    const left = Math.max(this.x(event.start), -2 * radius) - radius;
    const right = Math.min(this.x(event.end), this.width + 2 * radius) + radius;
    pen.beginPath();
    pen.roundRect(left, y - radius, right - left, 2 * radius, radius);
    pen.strokeStyle = this.colors.accent;
    pen.lineWidth = 1.5;
    pen.stroke();
  }

  // histogram stacks the marks of all rows, with the Warnings at the bottom.
  histogram(events, tallestBar) {
    const bars = Math.floor(this.width / BAR_WIDTH) + 1;
    const all = new Uint32Array(bars);
    const warnings = new Uint32Array(bars);
    for (const event of events) {
      for (const { time } of event.marks) {
        if (time < view.from || time > view.to) continue;
        const bar = Math.floor(this.x(time) / BAR_WIDTH);
        all[bar]++;
        if (event.isWarning) warnings[bar]++;
      }
    }
    const unit = tallestBar / Math.max(...all, 4);
    this.pen.globalAlpha = 0.5;
    this.bars(all, unit, "normal");
    this.pen.globalAlpha = 1;
    this.bars(warnings, unit, "warning");
  }

  bars(counts, unit, color) {
    counts.forEach((count, bar) => {
      if (count === 0) return;
      const height = Math.max(count * unit, 2);
      this.fill(color, bar * BAR_WIDTH, this.bottom - height, BAR_WIDTH - 1, height);
    });
  }
}
