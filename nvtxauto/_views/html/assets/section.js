// One section's data. It lies in the page as three deflated lines of JSON. The last two hold the
// timeline, and are parsed only when it is shown.

import { byId } from "./dom.js";
import { Style } from "./style.js";
import { Timeline } from "./timeline_model.js";
import { CallTree } from "./tree_model.js";

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

export async function loadSection(index) {
  const [head, ...timelineLines] = (await inflate(byId(`section-${index}`).textContent)).split(
    "\n",
  );
  const data = JSON.parse(head);
  const unpack = (styles) => styles.map((fields) => new Style(fields));
  const treeStyles = unpack(data.tree.styles);
  let timeline;
  return {
    figures: data.figures,
    notes: data.notes,
    origin: data.origin,
    explanation: data.explanation,
    tables: data.tables,
    trees: data.tree.views.map((view) => new CallTree(view, data.tree.columns, treeStyles)),
    treeLegend: data.tree.legend,
    hasTimeline: data.hasTimeline,
    get timeline() {
      if (!timeline) {
        const [about, tracks] = timelineLines.map((line) => JSON.parse(line));
        timeline = new Timeline({ ...about, origin: data.origin }, tracks, unpack(about.styles));
      }
      return timeline;
    },
  };
}
