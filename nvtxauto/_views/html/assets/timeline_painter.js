// Places and draws the timeline: an overview, a ruler, the GPU's activity, and then the tracks.

import { clamp } from "./dom.js";
import { count, duration, moment, quantity } from "./format.js";
import { ROW_HEIGHT } from "./surface.js";
import { firstAtLeast } from "./timeline_model.js";

export const OVERVIEW_HEIGHT = 16;
export const SHALLOW_ROWS = 16;
const RULER_HEIGHT = 22;
const ACTIVITY_HEIGHT = 34;
const TITLE_HEIGHT = 20;
const SQUEEZED_HEIGHT = 48;
const COUNTER_HEIGHT = 44;
const TICK_SPACING = 130;
const ARROW_LIMIT = 60;

/** The first box of a row that touches a stretch of time, and the first that lies after it. */
function boxesBetween({ starts, ends }, from, to) {
  return [firstAtLeast(ends, from), firstAtLeast(starts, Math.floor(to) + 1)];
}

export class TimelinePainter {
  constructor(timeline, surface) {
    this.timeline = timeline;
    this.surface = surface;
    /** The stretch of time in view. */
    this.from = 0;
    this.to = timeline.span;
    this.headHeight = OVERVIEW_HEIGHT + RULER_HEIGHT + (timeline.gpus.length ? ACTIVITY_HEIGHT : 0);
  }

  /** Gives each track its `top`, `bottom` and `rowHeight` in the scrolling content. */
  layOut() {
    let top = this.headHeight;
    for (const track of this.timeline.tracks) {
      const rows = track.squeezed ? track.rows.length : this.rowsInView(track);
      track.rowHeight = track.squeezed ? Math.min(4, SQUEEZED_HEIGHT / rows) : ROW_HEIGHT;
      if (track.counter) track.rowHeight = track.squeezed ? COUNTER_HEIGHT / 4 : COUNTER_HEIGHT;
      track.top = top;
      top = track.bottom = top + TITLE_HEIGHT + Math.ceil(rows * track.rowHeight) + 3;
    }
    this.surface.setContentHeight(top);
  }

  /** A deep stack gets only the rows that it uses in view: imports alone can take hundreds. */
  rowsInView({ rows }) {
    if (rows.length <= SHALLOW_ROWS) return rows.length;
    const isUsed = ({ starts, ends }) => starts[firstAtLeast(ends, this.from)] <= this.to;
    return Math.max(SHALLOW_ROWS, rows.findLastIndex(isUsed) + 1);
  }

  topOf({ track, depth }) {
    return track.top + TITLE_HEIGHT + depth * track.rowHeight;
  }

  timeAt(x) {
    return this.from + (x / this.surface.width) * (this.to - this.from);
  }

  /** What is at a point of the canvas: {track} for a title, {track, box} in a row, or {}. */
  at(x, y) {
    const top = y + this.surface.scroll;
    const track = y >= this.headHeight && this.timeline.tracks.find(({ bottom }) => top < bottom);
    if (!track) return {};
    const depth = Math.floor((top - track.top - TITLE_HEIGHT) / track.rowHeight);
    if (depth < 0) return { track, isTitle: true };
    const row = track.rows[depth];
    const reach = this.timeAt(3) - this.from;
    if (!row?.track.counter)
      return { track, box: row && this.timeline.nearest(row, this.timeAt(x), reach) };
    const steps = boxesBetween(row, this.timeAt(x - 3), this.timeAt(x + 3));
    return { track, box: track.counter.nearest(...steps, top - this.topOf(row)) };
  }

  /** `links` are pairs of boxes, from a launch to its GPU work. `sweep` is a pair of x. */
  paint({ query, selection, call, steps, links, sweep }) {
    const { surface, from, to } = this;
    const { scroll, height } = surface;
    const scale = surface.width / (to - from);
    this.xOf = (time) => (time - from) * scale;
    const ticks = this.ticks();
    for (const time of ticks.times)
      surface.fill(surface.colors.raised, this.xOf(time), 0, 1, height);
    for (const track of this.timeline.tracks) {
      if (track.bottom < scroll || track.top > scroll + height) continue;
      if (track.counter) {
        this.paintCounter(track, query);
        continue;
      }
      this.paintTitle(track, track.top - scroll);
      for (const row of track.rows) {
        const top = this.topOf(row) - scroll;
        if (top + scroll >= track.bottom - 3) break;
        const isNewPixel = Math.floor(top) !== Math.floor(top - track.rowHeight);
        if (top > -ROW_HEIGHT && top < height && isNewPixel)
          this.paintRow(row, Math.floor(top), query);
      }
    }
    if (steps.length) this.paintSteps(selection, steps);
    if (call) this.paintCall(call, selection);
    else if (selection) this.paintSelection(selection, links);
    this.paintHead(ticks);
    if (sweep) this.paintSweep(...sweep);
  }

  ticks() {
    const least = Math.max(1, this.timeAt(TICK_SPACING) - this.from);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
    const { origin } = this.timeline;
    const first = Math.ceil((this.from + origin) / step) * step - origin;
    const length = Math.max(0, Math.ceil((this.to - first) / step));
    return { step, times: Array.from({ length }, (_, index) => first + index * step) };
  }

  paintTitle(track, top, detail = "") {
    const { surface } = this;
    const { raised, text, faint } = surface.colors;
    const middle = top + TITLE_HEIGHT / 2;
    surface.fill(raised, 0, top, surface.right, TITLE_HEIGHT - 2);
    const used = surface.write(`${track.squeezed ? "▸" : "▾"}  ${track.title}`, text, 6, middle);
    surface.write([detail, track.place].filter(Boolean).join("    "), faint, used + 18, middle);
  }

  /** A counter is scaled to the values in view, and its title says what they are. */
  paintCounter(track, query) {
    const { counter } = track;
    const { scroll } = this.surface;
    const values = counter.fit(...boxesBetween(counter.row, this.from, this.to), this.from);
    this.paintTitle(track, track.top - scroll, values);
    counter.paint(this.surface, this.xOf, this.topOf(counter.row) - scroll, query);
  }

  paintRow({ track, starts, ends, styles, counts, extras }, top, query) {
    const height = track.squeezed ? Math.ceil(track.rowHeight) : ROW_HEIGHT - 1;
    const claim = (i) => (styles[i].matches(query) ? Infinity : ends[i] - starts[i]);
    let next = firstAtLeast(ends, this.from);
    while (next < ends.length && starts[next] <= this.to) {
      // Of the boxes that start within one pixel, a match or else the longest stands for all.
      let i = next++;
      const pixel = Math.floor(this.xOf(starts[i]));
      for (; next < ends.length && this.xOf(ends[next]) < pixel + 2; next++) {
        if (this.xOf(starts[next]) >= pixel + 1) break;
        if (claim(next) > claim(i)) i = next;
      }
      const style = styles[i];
      const box = { left: this.xOf(starts[i]), right: this.xOf(ends[i]), top, height, query };
      const width = box.right - box.left;
      if (width < 1)
        Object.assign(box, { left: pixel, right: pixel + (style.kind === "mark" ? 3 : 1) });
      if (counts[i] > 1 && width > 3) {
        box.opacity = 0.3 + extras[i] / 400;
        box.suffix = ` +${count(counts[i] - 1)} folded`;
      }
      this.surface.box(style, box);
    }
  }

  /** The left, right, top and height of a box on the canvas. */
  bounds({ row, index }) {
    const top = this.topOf(row) - this.surface.scroll;
    const height = Math.max(1, row.track.rowHeight - 1);
    return [this.xOf(row.starts[index]), this.xOf(row.ends[index]), top, height];
  }

  /** Tints the time of a call. */
  paintBand({ start, length }) {
    const { surface } = this;
    const [left, right] = [start, start + length].map((time) =>
      clamp(this.xOf(time), 0, surface.right),
    );
    surface.context.globalAlpha = 0.1;
    surface.fill(surface.colors.accent, left, 0, right - left, surface.height);
    surface.context.globalAlpha = 1;
  }

  /** Draws a call of a plot over the box that it is folded into, if it has even that. */
  paintCall(call, box) {
    this.paintBand(call);
    if (!box) return;
    const [left, right] = [this.xOf(call.start), this.xOf(call.start + call.length)];
    const [, , top, height] = this.bounds(box);
    this.surface.box(call.style, { left, right, top, height, query: "" });
    this.surface.outline(left, right, top, height);
  }

  /** Marks a coroutine's call: a line from its start to its result, and a frame around each step. */
  paintSteps({ row, index }, steps) {
    const { surface } = this;
    const whole = row.wholes.get(index);
    this.paintBand(whole);
    const [left, right] = [whole.start, whole.start + whole.length].map((time) =>
      clamp(this.xOf(time), 0, surface.right),
    );
    const [, , top, height] = this.bounds({ row, index });
    surface.fill(surface.colors.accent, left, top + height - 2, right - left, 2);
    for (const step of steps) surface.outline(...this.bounds(step), 1);
  }

  paintSelection(selection, links) {
    const { surface } = this;
    const { context, colors } = surface;
    let marked = -1;
    context.beginPath();
    for (const [launch, work] of links) {
      const [left, right, top, height] = this.bounds(work);
      if (right > marked || right < marked - 2) {
        const x = Math.max(0, left);
        surface.fill(
          colors.accent,
          x,
          top + height - 3,
          Math.max(1, Math.min(right, surface.right) - x),
          3,
        );
        marked = Math.ceil(right);
      }
      if (links.length > ARROW_LIMIT || !launch) continue;
      const [, , launchTop] = this.bounds(launch);
      const launchX = this.xOf(work.row.extras[work.index].launch);
      const middle = (launchTop + top + height) / 2;
      context.moveTo(launchX, launchTop);
      context.bezierCurveTo(launchX, middle, left, middle, left, top + height);
    }
    context.strokeStyle = colors.accent;
    context.lineWidth = 1.25;
    context.globalAlpha = links.length > 10 ? 0.55 : 1;
    context.stroke();
    context.globalAlpha = 1;
    surface.outline(...this.bounds(selection));
  }

  paintHead({ step, times }) {
    const { surface, timeline } = this;
    const { colors, right } = surface;
    surface.fill(colors.page, 0, 0, right, this.headHeight);
    surface.fill(colors.raised, 0, 0, right, OVERVIEW_HEIGHT);
    if (timeline.gpus.length) {
      this.paintActivity(0, timeline.span, 0, OVERVIEW_HEIGHT);
      this.paintCurrentActivity(OVERVIEW_HEIGHT + RULER_HEIGHT);
    } else {
      this.paintSkyline();
    }
    const [left, width] = [this.from, this.to - this.from].map(
      (time) => (time / timeline.span) * right,
    );
    surface.context.globalAlpha = 0.25;
    surface.fill(colors.accent, left, 0, width, OVERVIEW_HEIGHT);
    surface.context.globalAlpha = 1;
    for (const x of [left, left + width - 2]) surface.fill(colors.accent, x, 0, 2, OVERVIEW_HEIGHT);

    const largest = Math.max(
      ...[this.from, this.to].map((time) => Math.abs(time + timeline.origin)),
    );
    for (const time of times) {
      const x = this.xOf(time);
      const label = moment(time + timeline.origin, step, largest);
      surface.fill(colors.line, x, OVERVIEW_HEIGHT, 1, RULER_HEIGHT);
      surface.write(label, colors.faint, x + 4, OVERVIEW_HEIGHT + RULER_HEIGHT / 2, TICK_SPACING);
    }
    surface.fill(colors.line, 0, this.headHeight - 1, right, 1);
  }

  /** Without a GPU, the overview shows how deep the fullest track is. */
  paintSkyline() {
    const { surface, timeline } = this;
    if (this.skyline?.length !== surface.right) {
      const depthAt = (_, x) =>
        timeline.stackAt(timeline.fullest, (x / surface.right) * timeline.span).length;
      this.skyline = Array.from({ length: surface.right }, depthAt);
    }
    const scale = OVERVIEW_HEIGHT / Math.max(1, ...this.skyline);
    for (const [x, depth] of this.skyline.entries()) {
      surface.fill(surface.colors.line, x, 0, 1, depth * scale);
    }
  }

  paintActivity(from, to, top, height) {
    const { surface } = this;
    const step = (to - from) / surface.right;
    for (let x = 0; x < surface.right; x++) {
      const busy = height * this.timeline.busyShare(from + x * step, from + (x + 1) * step);
      surface.fill(surface.colors.gpu, x, top + height - busy, 1, busy);
    }
  }

  paintCurrentActivity(top) {
    const { surface, timeline, from, to } = this;
    const height = ACTIVITY_HEIGHT - 1;
    surface.fill(surface.colors.idle, 0, top, surface.right, height);
    this.paintActivity(from, to, top, height);
    const gpus = timeline.gpus.length > 1 ? `${timeline.gpus.length} GPUs` : "GPU";
    const share = quantity(100 * timeline.busyShare(from, to), "%");
    surface.write(
      `${gpus} busy for ${share} of the ${duration(to - from)} in view`,
      surface.colors.text,
      6,
      top + 10,
    );
  }

  paintSweep(anchor, x) {
    const { surface } = this;
    const [left, width] = [Math.min(anchor, x), Math.abs(anchor - x)];
    surface.context.globalAlpha = 0.2;
    surface.fill(surface.colors.accent, left, OVERVIEW_HEIGHT, width, surface.height);
    surface.context.globalAlpha = 1;
    surface.write(
      duration(this.timeAt(width) - this.from),
      surface.colors.text,
      left + 4,
      this.headHeight + 10,
    );
  }
}
