// A counter in the timeline. Its steps are the boxes of one row, so they are selected as boxes are.
// nvtxauto/_native/_timeline.pyi describes their fields.

import { count, duration, moment, reading } from "./format.js";
import { Style } from "./style.js";

const MARGIN = 3;
const LINE_WIDTH = 1.5;

/** The range of values of one sample. */
function single(value) {
  const finite = Number.isFinite(value) ? value : NaN;
  return { low: finite, high: finite, missing: Number(Number.isNaN(finite)) };
}

/** For each pixel of the canvas's width, the heights that a drawing covers there. */
class Columns {
  constructor(width) {
    this.tops = new Float32Array(width).fill(Infinity);
    this.bottoms = new Float32Array(width).fill(-Infinity);
  }

  /** Covers at least two pixels, so that a single sample shows. */
  cover(left, right, ...heights) {
    const { tops, bottoms } = this;
    const first = Math.max(0, Math.min(Math.floor(left), tops.length - 2));
    const last = Math.min(tops.length, Math.max(first + 2, Math.ceil(right)));
    for (let x = first; x < last; x++) {
      tops[x] = Math.min(tops[x], ...heights);
      bottoms[x] = Math.max(bottoms[x], ...heights);
    }
  }

  /** With a `floor`, paints all the way down to that. */
  paint(surface, color, opacity, floor) {
    surface.context.globalAlpha = opacity;
    this.tops.forEach((top, x) => {
      const height = (floor ?? this.bottoms[x] + LINE_WIDTH) - top;
      if (top < Infinity) surface.fill(color, x, top, 1, height);
    });
    surface.context.globalAlpha = 1;
  }
}

export class Counter {
  constructor(track, fields) {
    this.track = track;
    this.style = new Style(["counter", track.title, "", 0, ""]);
    this.steps = [];
    for (let at = 0, start = 0; at < fields.length; ) {
      start += fields[at++];
      const [value, samples] = [Number(fields[at++]), fields[at++]];
      const step = { start, value, samples, length: 0, ...single(value) };
      if (samples > 1) {
        for (const name of ["length", "low", "high", "missing"]) step[name] = Number(fields[at++]);
      }
      this.steps.push(step);
    }
    const starts = this.steps.map(({ start }) => start);
    const each = (value) => starts.map(() => value);
    this.row = {
      track,
      depth: 0,
      starts,
      ends: [...starts.slice(1), starts.at(-1) + this.steps.at(-1).length],
      styles: each(this.style),
      counts: each(1),
      wholes: new Map(),
    };
  }

  /** Scales the plot to steps `first` up to `last`, from a time on. Returns their range as text. */
  fit(first, last, from) {
    Object.assign(this, { first, last, low: Infinity, high: -Infinity });
    let missing = 0;
    for (const whole of this.steps.slice(first, last)) {
      const step = whole.start + whole.length < from ? single(whole.value) : whole;
      if (step.low < this.low) this.low = step.low;
      if (step.high > this.high) this.high = step.high;
      missing += step.missing;
    }
    const values = [...new Set([this.low, this.high].filter(Number.isFinite))].map(reading);
    const parts = [values.join(" to "), missing && `${count(missing)} without a finite value`];
    return parts.filter(Boolean).join(", ");
  }

  /** How far beneath the top of its row a value lies. Halves cannot overflow. */
  depthOf(value) {
    const { low, high, track } = this;
    const share = (high / 2 - value / 2) / (high / 2 - low / 2);
    return MARGIN + (Number.isFinite(share) ? share : 0.5) * (track.rowHeight - 2 * MARGIN - 1);
  }

  /** Of the steps from `first` up to `last`, the one nearest to a depth: so a spike can be hit. */
  nearest(first, last, depth) {
    const distance = ({ low, high, missing }) =>
      missing ? depth : Math.max(0, this.depthOf(high) - depth, depth - this.depthOf(low));
    let index = first;
    for (let other = first + 1; other < last; other++) {
      if (distance(this.steps[other]) < distance(this.steps[index])) index = other;
    }
    return first < last ? { row: this.row, index } : null;
  }

  /** Draws the steps that it was fitted to. */
  paint(surface, xOf, top, query) {
    const [line, band, gap] = [0, 1, 2].map(() => new Columns(surface.right));
    const y = (value) => top + this.depthOf(value);
    for (let index = this.first; index < this.last; index++) {
      const { start, length, value, low, high, missing } = this.steps[index];
      const [left, middle, right] = [start, start + length, this.row.ends[index]].map(xOf);
      const before = index > this.first ? this.steps[index - 1].value : NaN;
      const isWide = middle - left > 3;
      if (low <= high && middle >= 0) {
        (isWide ? band : line).cover(left, middle, y(low), y(high));
        if (Number.isFinite(before) && !isWide) line.cover(left, left, y(before), y(low));
      }
      if (missing && middle >= 0) gap.cover(left, middle, top);
      if (middle > surface.right + 1) continue;
      if (Number.isFinite(value)) line.cover(middle, right, y(value));
      else gap.cover(middle, right, top);
    }
    const { accent, alert } = surface.colors;
    const opacity = query && !this.style.matches(query) ? 0.2 : 1;
    const floor = top + this.track.rowHeight - 1;
    gap.paint(surface, alert, 0.15 * opacity, floor);
    gap.paint(surface, alert, opacity, top + MARGIN);
    line.paint(surface, accent, 0.1 * opacity, floor);
    band.paint(surface, accent, 0.45 * opacity);
    line.paint(surface, accent, opacity);
  }

  describe(index, origin) {
    const { start, length, value, samples, low, high, missing } = this.steps[index];
    const held = this.row.ends[index] - start;
    const facts = [
      [samples > 1 ? "Last value" : "Value", reading(value)],
      ["Since", moment(start + (samples > 1 ? length : 0) + origin, held / 100)],
    ];
    if (samples > 1) {
      const range = low <= high ? [["Values", `${reading(low)} to ${reading(high)}`]] : [];
      facts.unshift(...range, ["Folded", `${count(samples)} samples in ${duration(length)}`]);
      if (missing) facts.push(["Without a finite value", count(missing)]);
    }
    return { style: this.style, facts };
  }
}
