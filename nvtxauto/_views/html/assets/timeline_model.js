// The timeline's boxes, unpacked. src/trace/timeline/fold.h describes the format.
// Times count from the start of the trace. A box is a row and an index into its arrays.

import { callFacts } from "./calls_plot.js";
import { Counter } from "./counter.js";
import { count, duration, moment, quantity } from "./format.js";

const [STACK, STREAM] = [0, 4];
const [CUT, RESUMED, STEP] = [2, 4, 256];
const GPU_KINDS = new Set(["kernel", "collective", "memory"]);
const KINDS_WITHOUT_FLAGS = new Set(["call", "wait", "mark"]);

/** The first index whose value is at least `least`. */
export function firstAtLeast(values, least) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < least) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** `lastCalls` has, for each style, the number of the call in its latest box. */
function unpackRows(track, numbers, styles, lastCalls) {
  const rows = [];
  let start = 0;
  for (let at = 0; at < numbers.length; ) {
    while (rows.length <= numbers[at]) {
      const arrays = {
        starts: [],
        ends: [],
        styles: [],
        counts: [],
        extras: [],
        calls: [],
        wholes: new Map(),
      };
      rows.push({ track, depth: rows.length, ...arrays });
    }
    const row = rows[numbers[at++]];
    start += numbers[at++];
    row.starts.push(start);
    row.ends.push(start + numbers[at++]);
    const styleNumber = numbers[at++];
    const style = styles[styleNumber];
    const items = numbers[at++];
    row.styles.push(style);
    row.counts.push(items);
    if (items === 1 && GPU_KINDS.has(style.kind)) {
      row.extras.push({
        bytes: numbers[at++],
        thread: numbers[at++],
        launch: start - numbers[at++],
      });
    } else {
      row.extras.push(items === 1 && KINDS_WITHOUT_FLAGS.has(style.kind) ? 0 : numbers[at++]);
    }
    const isRange =
      items === 1 && !GPU_KINDS.has(style.kind) && !KINDS_WITHOUT_FLAGS.has(style.kind);
    if (isRange) lastCalls[styleNumber] += numbers[at++];
    row.calls.push(isRange ? lastCalls[styleNumber] : 0);
    if (isRange && row.extras.at(-1) & STEP) {
      const begun = start - numbers[at++];
      const length = row.ends.at(-1) + numbers[at++] - begun;
      row.wholes.set(row.starts.length - 1, { start: begun, length });
    }
  }
  return rows;
}

/** When a GPU ran any work: spells that lie apart, each with the share of it that was busy. */
class Activity {
  constructor(rows) {
    const work = rows.flatMap(({ starts, ends, counts, extras }) =>
      starts.map((start, i) => [start, ends[i], counts[i] > 1 ? extras[i] / 100 : 1]),
    );
    Object.assign(this, { starts: [], ends: [], shares: [], earlier: [], total: 0 });
    let reached = 0;
    for (const [start, end, share] of work.sort((a, b) => a[0] - b[0])) {
      if (end <= reached) continue;
      const from = Math.max(start, reached);
      this.starts.push(from);
      this.ends.push(end);
      this.shares.push(share);
      this.earlier.push(this.total);
      this.total += (end - from) * share;
      reached = end;
    }
  }

  busyBefore(time) {
    const at = firstAtLeast(this.ends, time);
    if (at === this.ends.length) return this.total;
    return this.earlier[at] + Math.max(0, time - this.starts[at]) * this.shares[at];
  }
}

export class Timeline {
  constructor({ span, origin, processes, legend, counters }, tracks, styles) {
    this.span = Math.max(1, span);
    this.origin = origin;
    this.legend = legend;
    const lastCalls = styles.map(() => 0);
    const placeOf = (process) => (processes.length > 1 ? processes[process] : "");
    const boxTracks = tracks.map(({ title, kind, process, thread, device, boxes }) => {
      const track = { title, process, thread, device, place: placeOf(process) };
      track.isStream = kind === STREAM;
      track.isStack = kind === STACK;
      track.rows = unpackRows(track, boxes, styles, lastCalls);
      return track;
    });
    const counterTracks = counters.map(([title, process, , , fields]) => {
      const track = { title, process, place: placeOf(process) };
      track.counter = new Counter(track, fields);
      track.rows = [track.counter.row];
      return track;
    });
    // Stacks are deep, so a process's streams and counters go above them.
    const rank = ({ isStream, counter }) => (isStream ? 0 : counter ? 1 : 2);
    this.tracks = [...boxTracks, ...counterTracks];
    this.tracks.sort((a, b) => a.process - b.process || rank(a) - rank(b));
    const size = (track) => track.rows.reduce((sum, row) => sum + row.starts.length, 0);
    this.fullest = boxTracks.reduce((a, b) => (size(b) > size(a) ? b : a), { rows: [] });
    this.rows = this.tracks.flatMap((track) => track.rows);
    this.holdLastValues(counterTracks);
    this.streamRows = this.rows.filter((row) => row.track.isStream);
    const devices = [...new Set(this.streamRows.map((row) => row.track.device))];
    this.gpus = devices.map(
      (device) => new Activity(this.streamRows.filter((row) => row.track.device === device)),
    );
    const stacks = this.tracks.filter((track) => track.isStack);
    this.stacks = new Map(stacks.map((track) => [track.thread, track]));
  }

  /** A counter's last value holds until its process was last heard of. */
  holdLastValues(counterTracks) {
    const last = [];
    for (const { track, ends } of this.rows)
      last[track.process] = Math.max(last[track.process] ?? 0, ends.at(-1) ?? 0);
    for (const { process, counter } of counterTracks) counter.row.ends.splice(-1, 1, last[process]);
  }

  /** The share of a stretch of time in which a GPU was busy; with several, their mean. */
  busyShare(from, to) {
    const busy = this.gpus.reduce((sum, gpu) => sum + gpu.busyBefore(to) - gpu.busyBefore(from), 0);
    return busy / this.gpus.length / (to - from);
  }

  /** The box of `row` that is nearest to `time`, if it lies within `reach`. */
  nearest(row, time, reach = Infinity) {
    const after = firstAtLeast(row.ends, time);
    const early = after < row.ends.length ? row.starts[after] - time : Infinity;
    const late = after ? time - row.ends[after - 1] : Infinity;
    const distance = Math.min(early, late);
    if (distance === Infinity || distance > reach) return null;
    return { row, index: early <= late ? after : after - 1 };
  }

  /** The boxes of a track that contain `time`, from the outermost. */
  stackAt(track, time, depth = track.rows.length) {
    const stack = [];
    for (const row of track.rows.slice(0, depth)) {
      const box = this.nearest(row, time, 0);
      if (!box) break;
      stack.push(box);
    }
    return stack;
  }

  /** The box in which a call of a plot begins. It may share that with others, or have none. */
  boxOf({ start, length, thread, depth }) {
    const boxIn = (row) => ({ row, index: firstAtLeast(row.starts, start + 1) - 1 });
    const begins = ({ row, index }) => row.counts[index] === 1 && row.starts[index] === start;
    const holds = ({ row, index }) => row.counts[index] > 1 && row.ends[index] >= start;
    const own = this.stacks.get(thread)?.rows[depth];
    if (own && (begins(boxIn(own)) || holds(boxIn(own)))) return boxIn(own);
    // Ranges that overlap without nesting lie in other rows.
    return this.rows
      .filter(({ track }) => track.thread === thread)
      .map(boxIn)
      .find((box) => begins(box) && box.row.ends[box.index] === start + length);
  }

  /** The first box of the process's innermost call that took exactly this time. */
  callDuring(start, length, process) {
    return this.rows
      .filter(({ track }) => track.process === process && track.isStack)
      .map((row) => ({ row, index: firstAtLeast(row.starts, start) }))
      .findLast(({ row, index }) => {
        const lasted = row.wholes.get(index)?.length ?? row.ends[index] - start;
        return row.starts[index] === start && row.counts[index] === 1 && lasted === length;
      });
  }

  /** The boxes of the coroutine's call that a box is a step of. None for any other box. */
  stepsOf({ row, index }) {
    const whole = row.wholes.get(index);
    if (!whole) return [];
    return row.track.rows.flatMap((other) =>
      [...other.wholes]
        .filter(
          ([at, { start }]) => start === whole.start && other.styles[at] === row.styles[index],
        )
        .map(([at]) => ({ row: other, index: at })),
    );
  }

  /** The stack that launched a piece of GPU work, down to the CUDA call. */
  launcherOf({ row, index }) {
    const { thread, launch } = row.extras[index];
    return this.stacks.has(thread) ? this.stackAt(this.stacks.get(thread), launch + 0.5) : [];
  }

  /** The GPU work that was launched inside a box, as far as it has boxes of its own. */
  launchedBy({ row, index }) {
    const [start, end] = [row.starts[index], row.ends[index]];
    const boxes = [];
    for (const stream of row.track.isStack ? this.streamRows : []) {
      for (let i = firstAtLeast(stream.ends, start); i < stream.ends.length; i++) {
        const { thread, launch } = stream.extras[i];
        if (thread === row.track.thread && launch >= start && launch < end)
          boxes.push({ row: stream, index: i });
      }
    }
    return boxes;
  }

  /** The boxes whose style passes `test`, the longest first. Of a counter, only its first step. */
  find(test) {
    const boxes = [];
    for (const row of this.rows) {
      row.styles.forEach((style, index) => {
        if (index && row.track.counter) return;
        if (test(style)) boxes.push({ row, index, length: row.ends[index] - row.starts[index] });
      });
    }
    const isFolded = ({ row, index }) => Number(row.counts[index] > 1);
    return boxes.sort((a, b) => isFolded(a) - isFolded(b) || b.length - a.length);
  }

  describe({ row, index }) {
    if (row.track.counter) return row.track.counter.describe(index, this.origin);
    const [start, end, style] = [row.starts[index], row.ends[index], row.styles[index]];
    const extra = row.extras[index];
    const facts = [["Start", moment(start + this.origin, (end - start) / 100)]];
    if (style.kind !== "mark") facts.unshift(["Duration", duration(end - start)]);
    const whole = row.wholes.get(index);
    if (whole)
      facts.splice(0, 1, ["Start to result", duration(whole.length)], ["This step", facts[0][1]]);
    if (row.calls[index]) facts.unshift(["Call", `${row.calls[index]}`]);
    if (row.counts[index] > 1) {
      const others = count(row.counts[index] - 1);
      facts.unshift(["Folded", `this and ${others} no longer than it fill ${extra}% of the box`]);
    } else if (row.track.isStream) {
      if (extra.bytes) facts.push(["Size", quantity(extra.bytes, "bytes")]);
      if (extra.thread >= 0) facts.push(["After launch", duration(start - extra.launch)]);
    } else if (extra & CUT) {
      facts.push(["Cut", "open when recording began or ended"]);
    } else if (extra & RESUMED) {
      facts.push(["Resumed", "continues a generator or coroutine"]);
    }
    if (this.gpus.length && !row.track.isStream && end > start) {
      facts.push(["GPU busy meanwhile", quantity(100 * this.busyShare(start, end), "%")]);
    }
    return { style, facts };
  }

  /** Describes a call of a plot that has no box of its own. */
  describeCall(call, box) {
    const facts = callFacts(call, this.origin);
    if (box) facts.push(["Folded", `into a box of ${count(box.row.counts[box.index])} items`]);
    else facts.push(["Timeline", "leaves it out"]);
    return { style: call.style, facts };
  }
}
