// The timeline's behaviour: zooming, panning, selecting and searching.

import { showDetails } from "./details.js";
import { button, clamp, element, onKeys } from "./dom.js";
import { count, duration } from "./format.js";
import { Surface } from "./surface.js";
import { OVERVIEW_HEIGHT, SHALLOW_ROWS, TimelinePainter } from "./timeline_painter.js";

const SHORTEST_VIEW = 20;
const FIT_DELAY_MS = 250;
const DRAG_PIXELS = 3;

export class TimelineView {
  static title = "Timeline";
  keys =
    "W S or Ctrl+wheel zoom   A D or drag pan   drag on the ruler to zoom   arrows select   " +
    "Enter or double-click fits   L follows a launch   N a coroutine   C squeezes a track   0 shows all";

  constructor(section) {
    this.timeline = section.timeline;
    this.legend = this.timeline.legend;
    /** What the painter shows besides the boxes. */
    this.state = { query: "", selection: null, call: null, steps: [], links: [], sweep: null };
    const describeAt = (x, y) => {
      const { box } = this.painter.at(x, y);
      return box && this.timeline.describe(box);
    };
    this.surface = new Surface("Timeline", () => this.painter.paint(this.state), describeAt);
    this.painter = new TimelinePainter(this.timeline, this.surface);
    this.root = this.surface.root;
    this.extent = element("output", { class: "place", "aria-label": "Time in view" });
    this.controls = [
      button("+", () => this.zoom(0.5), { "aria-label": "Zoom in" }),
      button("−", () => this.zoom(2), { "aria-label": "Zoom out" }),
      button("Show all", () => this.showAll()),
      this.extent,
    ];
    this.squeezeDeepTracks();
    this.listenToPointer(this.surface.canvas);
    this.listenToKeys();
    this.showAll();
  }

  /** One deep track would push the others out of sight, so only the fullest starts open. */
  squeezeDeepTracks() {
    const { tracks, fullest } = this.timeline;
    for (const track of tracks)
      track.squeezed = track !== fullest && track.rows.length > SHALLOW_ROWS;
    this.painter.layOut();
  }

  toggle(track) {
    track.squeezed = !track.squeezed;
    this.painter.layOut();
    this.surface.redraw();
  }

  listenToKeys() {
    const withSelection = (act) => () => {
      if (this.state.selection) return act(this.state.selection);
      const row = this.timeline.rows.find(({ starts }) => starts.length);
      this.select(this.timeline.nearest(row, this.painter.from));
    };
    onKeys(this.root, {
      w: () => this.zoom(1 / 1.5),
      "+": () => this.zoom(1 / 1.5),
      s: () => this.zoom(1.5),
      "-": () => this.zoom(1.5),
      a: () => this.pan(-this.surface.width / 6),
      d: () => this.pan(this.surface.width / 6),
      0: () => this.showAll(),
      Escape: () => this.select(null),
      ArrowLeft: withSelection((box) => this.selectBeside(box, -1)),
      ArrowRight: withSelection((box) => this.selectBeside(box, 1)),
      ArrowUp: withSelection((box) => this.selectInNextRow(box, -1)),
      ArrowDown: withSelection((box) => this.selectInNextRow(box, 1)),
      Enter: withSelection(() => this.fitSelection()),
      n: withSelection(() => this.nextStep()),
      l: withSelection(() => this.followLaunch()),
      c: withSelection((box) => this.toggle(box.row.track)),
    });
  }

  listenToPointer(canvas) {
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button === 0) this.drag(canvas, event);
    });
    canvas.addEventListener("dblclick", () => this.fitSelection());
    const onWheel = (event) => {
      const inHead = event.offsetY < this.painter.headHeight;
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        this.pan(event.deltaX || event.deltaY);
      } else if (event.ctrlKey || event.metaKey || inHead) {
        this.zoom(Math.exp(clamp(event.deltaY, -30, 30) / 80), this.painter.timeAt(event.offsetX));
      } else {
        return;
      }
      event.preventDefault();
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }

  /** In the overview a drag moves the view, on the ruler it sweeps, and elsewhere it pans. */
  drag(canvas, { offsetX: x, offsetY: y, pointerId, shiftKey }) {
    const { painter, state, surface } = this;
    const { from, to } = painter;
    const scroll = surface.scroll;
    let moved = false;
    const move = ({ offsetX, offsetY }) => {
      moved ||= Math.hypot(offsetX - x, offsetY - y) > DRAG_PIXELS;
      if (y < OVERVIEW_HEIGHT) {
        this.centre((offsetX / surface.width) * this.timeline.span, to - from);
      } else if (moved && (y < painter.headHeight || shiftKey)) {
        state.sweep = [x, offsetX];
        surface.redraw();
      } else if (moved) {
        this.centre((from + to) / 2 + ((x - offsetX) / surface.width) * (to - from), to - from);
        this.root.scrollTop = scroll + y - offsetY;
      }
    };
    const finish = () => {
      canvas.removeEventListener("pointermove", move);
      if (state.sweep) {
        const [start, end] = state.sweep.map((edge) => painter.timeAt(edge));
        state.sweep = null;
        this.centre((start + end) / 2, Math.abs(end - start));
      } else if (!moved) {
        const { track, isTitle, box } = painter.at(x, y);
        if (isTitle) this.toggle(track);
        else if (track) this.select(box, false);
      }
    };
    canvas.setPointerCapture(pointerId);
    canvas.addEventListener("pointermove", move);
    canvas.addEventListener("lostpointercapture", finish, { once: true });
    move({ offsetX: x, offsetY: y });
  }

  centre(time, length) {
    const { span } = this.timeline;
    const shown = Math.min(span, Math.max(SHORTEST_VIEW, length));
    this.painter.from = clamp(time - shown / 2, 0, span - shown);
    this.painter.to = this.painter.from + shown;
    this.extent.textContent = `${duration(shown)} in view`;
    this.surface.redraw();
    clearTimeout(this.fitTimer);
    this.fitTimer = setTimeout(() => this.fitTracks(), FIT_DELAY_MS);
  }

  /** Fits the tracks' heights to the view once it rests. The track at the top stays in place. */
  fitTracks() {
    const { painter, surface } = this;
    const anchor = painter.at(0, painter.headHeight).track ?? this.timeline.tracks[0];
    const offset = surface.scroll - anchor.top;
    painter.layOut();
    this.root.scrollTop = Math.min(anchor.top + offset, anchor.bottom - painter.headHeight - 1);
  }

  showAll() {
    this.centre(0, this.timeline.span);
  }

  pan(pixels) {
    const { painter } = this;
    this.centre(painter.timeAt(this.surface.width / 2 + pixels), painter.to - painter.from);
  }

  /** The middle of what shows of the selection, else of the view. */
  pivot() {
    const { from, to } = this.painter;
    const { call, selection } = this.state;
    const { row, index } = selection ?? {};
    const [start, end] = call
      ? [call.start, call.start + call.length]
      : [row?.starts[index], row?.ends[index]];
    const shows = end >= from && start <= to;
    return shows ? (Math.max(from, start) + Math.min(to, end)) / 2 : (from + to) / 2;
  }

  /** `fixed` is the time that stays where it is. */
  zoom(factor, fixed = this.pivot()) {
    const { from, to } = this.painter;
    const limited = Math.max(factor, SHORTEST_VIEW / (to - from));
    this.centre(fixed + ((from + to) / 2 - fixed) * limited, (to - from) * limited);
  }

  fit({ row, index }) {
    this.fitTime({ start: row.starts[index], length: row.ends[index] - row.starts[index] });
  }

  fitTime({ start, length }) {
    this.centre(start + length / 2, length ? length * 1.3 : this.timeline.span / 100);
  }

  fitSelection() {
    const { call, selection } = this.state;
    if (call) this.fitTime(call);
    else if (selection) this.fit(selection);
  }

  select(box, bringIntoView = true) {
    const { timeline, painter, state } = this;
    state.selection = box ?? null;
    state.call = null;
    state.steps = box ? timeline.stepsOf(box) : [];
    state.links = [];
    if (box) {
      const work = box.row.track.isStream ? [box] : timeline.launchedBy(box);
      const [start, end] = [box.row.starts[box.index], box.row.ends[box.index]];
      // Only a few links are drawn as curves, and finding each launch of many would take long.
      state.links = work.map((each) => [
        work.length < 1000 && timeline.launcherOf(each).at(-1),
        each,
      ]);
      if (bringIntoView) {
        if (end < painter.from || start > painter.to)
          this.centre((start + end) / 2, painter.to - painter.from);
        painter.layOut();
        this.surface.scrollTo(painter.topOf(box.row), painter.headHeight);
      }
    }
    this.surface.redraw();
    this.describe();
  }

  selectBeside({ row, index }, step) {
    if (index + step in row.starts) this.select({ row, index: index + step });
  }

  selectInNextRow({ row }, step) {
    const { rows } = this.timeline;
    for (let at = rows.indexOf(row) + step; at in rows; at += step) {
      const box = this.timeline.nearest(
        rows[at],
        this.pivot(),
        this.painter.to - this.painter.from,
      );
      if (box) return this.select(box);
    }
  }

  /** Goes from GPU work to its launch, or from a box to the first work that it launched. */
  followLaunch() {
    const [launch, work] = this.state.links[0] ?? [];
    const target = this.state.selection.row.track.isStream ? launch : work;
    if (target) this.goToBox(target);
  }

  /** Goes on to where the selected coroutine next ran, and from its last step to its first. */
  nextStep() {
    const { selection, steps } = this.state;
    const startOf = ({ row, index }) => row.starts[index];
    const inOrder = steps.toSorted((a, b) => startOf(a) - startOf(b));
    const next = inOrder.find((step) => startOf(step) > startOf(selection)) ?? inOrder[0];
    if (next) this.select(next);
  }

  goToBox(box) {
    if (box.row.track.squeezed) this.toggle(box.row.track);
    this.fit(box);
    this.select(box);
  }

  /** Fits a stretch of time. Selects the call that it is, or the shortest box over most of it. */
  showSpan(start, length, process) {
    const { timeline } = this;
    const covered = ({ row, index }) =>
      Math.min(row.ends[index], start + length) - Math.max(row.starts[index], start);
    const lengthOf = ({ row, index }) => row.ends[index] - row.starts[index];
    const [covering] = timeline.rows
      .filter(({ track }) => track.process === process && (track.isStack || track.isStream))
      .map((row) => timeline.nearest(row, start + length / 2, 0))
      .filter((each) => each && covered(each) > length / 2)
      .sort((a, b) => lengthOf(a) - lengthOf(b));
    const box = timeline.callDuring(start, length, process) ?? covering;
    if (box?.row.track.squeezed) this.toggle(box.row.track);
    this.centre(start + length / 2, length * 1.5);
    this.select(box);
  }

  /** Fits and selects a call of a plot. One that has no box of its own is drawn from its times. */
  showCall(call, style) {
    const box = this.timeline.boxOf(call);
    if (box?.row.track.squeezed) this.toggle(box.row.track);
    this.fitTime(call);
    this.select(box);
    if (box?.row.counts[box.index] === 1) return;
    Object.assign(this.state, { call: { ...call, style }, links: [] });
    this.describe();
  }

  /** Shows the longest box of this name. Returns false if there is none. */
  goTo({ name }) {
    // The tree may have merged names that differ only in a suffix, or in numbers within them.
    const pattern = name.replaceAll("*", "0");
    const fits = (other) =>
      other.startsWith(name) || other.replace(/\b\d+\b|(?<=_)\d+(?=_)/g, "0").startsWith(pattern);
    const longest = (test) =>
      this.timeline.find((style) => style.kind !== "counter" && test(style.name))[0];
    const box = longest((other) => other === name) ?? longest(fits);
    if (box) this.goToBox(box);
    return Boolean(box);
  }

  describe() {
    const { selection: box, call, links } = this.state;
    const { timeline } = this;
    if (!box) return showDetails(call && timeline.describeCall(call));
    const { track, starts, ends, depth } = box.row;
    const description = call ? timeline.describeCall(call, box) : timeline.describe(box);
    description.actions = [["Fit", () => this.fitSelection()]];
    const whole = box.row.wholes.get(box.index);
    if (whole) {
      description.actions.push(
        ["Fit call", () => this.fitTime(whole)],
        ["Next step", () => this.nextStep()],
      );
    }
    const styles = (stack) => stack.map(({ row, index }) => row.styles[index]);
    if (track.isStream) {
      description.path = ["Launched by", styles(timeline.launcherOf(box))];
      if (links[0][0]) description.actions.push(["Go to launch", () => this.followLaunch()]);
    } else if (track.isStack) {
      const middle = (starts[box.index] + ends[box.index]) / 2;
      description.path = ["Inside", styles(timeline.stackAt(track, middle, depth))];
    }
    if (links.length && !track.isStream) {
      const time = links.reduce(
        (sum, [, { row, index }]) => sum + row.ends[index] - row.starts[index],
        0,
      );
      const isPartial = timeline.streamRows.some((row) => row.counts.some((items) => items > 1));
      const launched = `${isPartial ? "at least " : ""}${count(links.length)}, for ${duration(time)}`;
      description.facts.push(["GPU launches", launched]);
      description.actions.push(["Go to GPU work", () => this.followLaunch()]);
    }
    showDetails(description);
  }

  search(query) {
    if (query !== this.state.query || !this.found) {
      this.state.query = query;
      this.found = query ? this.timeline.find((style) => style.matches(query)) : [];
    }
    this.surface.redraw();
    return this.found.length;
  }

  nextMatch(step) {
    const at = this.found.indexOf(this.state.selection);
    if (this.found.length)
      this.goToBox(this.found.at(at < 0 ? 0 : (at + step) % this.found.length));
  }

  redraw() {
    this.surface.redraw();
  }
}
