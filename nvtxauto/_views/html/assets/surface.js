// A canvas that stays in place while its content scrolls, and the drawing that its users share.

import { showTooltip } from "./details.js";
import { clamp, element } from "./dom.js";
import { isDark } from "./style.js";

export const ROW_HEIGHT = 19;
const THEME_COLORS = ["text", "faint", "line", "page", "raised", "accent", "gpu", "idle", "alert"];

export class Surface {
  /** `paint()` draws everything. `describeAt(x, y)` gives the tooltip for a point, or nothing. */
  constructor(label, paint, describeAt) {
    this.paint = paint;
    this.canvas = element("canvas");
    this.content = element("div", {}, this.canvas);
    const properties = { class: "surface", role: "application", "aria-label": label, tabindex: 0 };
    this.root = element("div", properties, this.content);
    this.context = this.canvas.getContext("2d");
    this.root.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.root);
    this.canvas.addEventListener("pointermove", (event) => {
      showTooltip(event.buttons ? null : describeAt(event.offsetX, event.offsetY), event);
    });
    this.canvas.addEventListener("pointerleave", () => showTooltip(null));
  }

  get width() {
    return this.root.clientWidth;
  }

  get height() {
    return this.root.clientHeight;
  }

  get scroll() {
    return this.root.scrollTop;
  }

  setContentHeight(height) {
    if (height !== this.contentHeight) this.redraw();
    this.contentHeight = height;
    this.content.style.height = `${height}px`;
  }

  /** Scrolls until a row at `top` of the content shows, beneath the `covered` pixels. */
  scrollTo(top, covered = 0) {
    const lowest = top + 2 * ROW_HEIGHT - this.height;
    this.root.scrollTop = clamp(this.scroll, lowest, top - covered - ROW_HEIGHT);
  }

  redraw() {
    showTooltip(null);
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.width && this.height) this.draw();
    });
  }

  draw() {
    const { canvas, context, width, height } = this;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    context.scale(canvas.width / width, canvas.height / height);
    const css = getComputedStyle(this.root);
    const colors = THEME_COLORS.map((name) => [name, css.getPropertyValue(`--${name}`)]);
    this.colors = Object.fromEntries(colors);
    this.dark = isDark();
    this.right = width;
    context.font = `12px ${css.fontFamily}`;
    context.textBaseline = "middle";
    this.paint();
  }

  fill(color, x, y, width, height) {
    this.context.fillStyle = color;
    this.context.fillRect(x, y, width, height);
  }

  /** Writes as much of `text` as fits in `room` pixels. Returns the width that it took. */
  write(text, color, x, middle, room = this.right - x) {
    const { context } = this;
    let shown = text.slice(0, Math.ceil(room / 3));
    let width = context.measureText(shown).width;
    for (let length = shown.length; width > room; width = context.measureText(shown).width) {
      length = Math.min(length - 1, Math.floor((length * room) / width));
      if (length < 2) return 0;
      shown = `${text.slice(0, length)}…`;
    }
    context.fillStyle = color;
    context.fillText(shown, x, middle);
    return width;
  }

  /** Draws a named box, cut to the canvas. A search fades the boxes that it does not match. */
  box(style, { left, right, top, height, query, suffix = "", opacity = 1 }) {
    const x = Math.max(0, left);
    const width = Math.min(this.right, right) - x;
    const faded = query !== "" && !style.matches(query);
    const found = query !== "" && !faded && width < 3;
    const color = found ? this.colors.accent : style.fill(this.dark);
    this.context.globalAlpha = faded ? 0.2 : opacity;
    this.fill(color, x, top, width > 3 ? width - 1 : Math.max(1, width), height);
    this.context.globalAlpha = faded ? 0.45 : 1;
    if (width > 24 && height > 12) {
      const middle = top + height / 2 + 0.5;
      const fits = this.context.measureText(style.label).width <= width - 8;
      const label = (fits ? style.label : style.brief) + suffix;
      const used = 10 + this.write(label, this.colors.text, x + 4, middle, width - 8);
      this.context.globalAlpha *= 0.65;
      if (width - used > 80)
        this.write(style.place, this.colors.text, x + used, middle, width - used - 4);
    }
    this.context.globalAlpha = 1;
  }

  outline(left, right, top, height, lineWidth = 2) {
    const x = Math.max(-2, left);
    this.context.strokeStyle = this.colors.text;
    this.context.lineWidth = lineWidth;
    this.context.strokeRect(x, top, Math.max(1, Math.min(this.right + 2, right) - x - 1), height);
  }
}
