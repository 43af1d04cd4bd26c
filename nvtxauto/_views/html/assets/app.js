// The page: its sections, tabs, search box and theme.
//
// A view has `root`, `controls`, `keys` and perhaps a `legend`, and the methods `search(query)`,
// which returns the number of matches, `nextMatch(step)`, `describe()` and `redraw()`.

import { factList, showDetails, showTooltip } from "./details.js";
import { button, byId, element, onKeys } from "./dom.js";
import { explanationLines } from "./findings.js";
import { FlameView } from "./flame_view.js";
import { count } from "./format.js";
import { loadSection } from "./section.js";
import { isDark } from "./style.js";
import { TablesView } from "./tables_view.js";
import { TimelineView } from "./timeline_view.js";
import { TreeView } from "./tree_view.js";

const VIEWS = [TreeView, FlameView, TimelineView, TablesView];

class App {
  constructor({ sections, title }) {
    this.entries = sections;
    this.wanted = TreeView;
    this.buildNavigation(title);
    this.buildTabs();
    this.listenToSearch(byId("search"));
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    prefersDark.addEventListener("change", () => this.setTheme(prefersDark.matches));
    byId("theme").addEventListener("click", () => this.setTheme(!isDark()));
    this.setTheme(prefersDark.matches);

    const shortcuts = {
      "/": () => byId("search").select(),
      "[": () => this.showSection(this.index - 1),
      "]": () => this.showSection(this.index + 1),
    };
    VIEWS.forEach((View, index) => {
      shortcuts[index + 1] = () => this.showView(View)?.root.focus();
    });
    onKeys(document, shortcuts);
  }

  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    this.repaint();
  }

  buildNavigation(title) {
    this.links = this.entries.map((entry, index) => {
      const link = button(element("span", {}, entry.title), () => this.showSection(index));
      link.title = entry.title;
      link.append(element("span", { class: "place" }, entry.duration));
      return link;
    });
    byId("sections").append(element("h2", {}, title));
    for (const link of this.links) byId("sections").append(link);
    byId("sections").hidden = this.links.length < 2;
  }

  buildTabs() {
    this.tabs = new Map(
      VIEWS.map((View, index) => {
        const properties = { role: "tab", "aria-controls": "panel", title: `Key: ${index + 1}` };
        return [View, button(View.title, () => this.showView(View), properties)];
      }),
    );
    byId("tabs").append(...this.tabs.values());
    const step = (by) => {
      const offered = this.offered();
      const View = offered.at((offered.indexOf(this.view.constructor) + by) % offered.length);
      this.showView(View);
      this.tabs.get(View).focus();
    };
    onKeys(byId("tabs"), { ArrowLeft: () => step(-1), ArrowRight: () => step(1) });
  }

  listenToSearch(box) {
    box.addEventListener("input", () => this.search());
    box.addEventListener("keydown", (event) => event.stopPropagation());
    onKeys(box, {
      Enter: (event) => this.view?.nextMatch(event.shiftKey ? -1 : 1),
      ArrowDown: () => this.view?.root.focus(),
      Escape: () => {
        this.search("");
        this.view?.root.focus();
      },
    });
  }

  /** The views that the section has data for. */
  offered() {
    const { trees, hasTimeline, tables } = this.section;
    const hasData = [trees.length, trees.length, hasTimeline, tables.length];
    return VIEWS.filter((_, index) => hasData[index]);
  }

  async showSection(index) {
    const entry = this.entries[index];
    if (!entry) return;
    this.index = index;
    document.body.ariaBusy = true;
    const section = await loadSection(index);
    if (this.index !== index) return;
    const hadFocus = byId("panel").contains(document.activeElement);
    this.section = section;
    this.views = new Map();
    this.links.forEach((link, other) => {
      link.ariaCurrent = other === index ? "page" : null;
    });
    this.showHeader(entry, section);
    const offered = this.offered();
    for (const [View, tab] of this.tabs) tab.hidden = !offered.includes(View);
    const { wanted } = this;
    if (offered.length) this.showView(offered.includes(wanted) ? wanted : offered[0]);
    else this.showMessage("This trace has no ranges, counters, CUDA calls or GPU work.");
    this.wanted = wanted;
    if (hadFocus) this.view?.root.focus();
    document.body.ariaBusy = false;
  }

  showHeader({ title, files }, { figures, notes, explanation }) {
    byId("title").textContent = title;
    byId("figures").replaceChildren(...factList(figures));
    const link = ([name, href]) => element(href ? "a" : "span", { href: href || undefined }, name);
    byId("files").replaceChildren(...files.map(link));
    byId("notices").replaceChildren(
      ...explanationLines(explanation, this),
      ...notes.map((note) => element("p", { class: "note" }, note)),
    );
  }

  showMessage(text) {
    this.view = null;
    showDetails(null);
    for (const id of ["controls", "folding", "keys", "matches"]) byId(id).replaceChildren();
    byId("panel").replaceChildren(element("p", { class: "message" }, text));
  }

  showView(View) {
    if (!this.section || !this.offered().includes(View)) return null;
    this.wanted = View;
    if (!this.views.has(View)) this.views.set(View, new View(this.section, this));
    if (this.view) this.view.scrolled = this.view.root.scrollTop;
    const view = this.views.get(View);
    this.view = view;
    for (const [other, tab] of this.tabs) {
      tab.ariaSelected = other === View;
      tab.tabIndex = other === View ? 0 : -1;
    }
    byId("panel").ariaLabel = View.title;
    byId("panel").replaceChildren(view.root);
    byId("controls").replaceChildren(...view.controls);
    byId("keys").textContent = view.keys;
    byId("folding").textContent = view.legend ?? "";
    view.root.scrollTop = view.scrolled ?? 0;
    showTooltip(null);
    this.search();
    this.repaint();
    return view;
  }

  repaint() {
    this.view?.redraw();
    this.view?.describe();
  }

  search(text = byId("search").value) {
    byId("search").value = text;
    const query = text.trim().toLowerCase();
    const found = this.view?.search(query) ?? 0;
    byId("matches").textContent = query && `${count(found)} ${found === 1 ? "match" : "matches"}`;
  }

  showPath(names) {
    const [outline] = this.section.trees;
    this.showInTree(outline, outline.nodeAt(names));
  }

  showSpan(start, length, process) {
    const view = this.showView(TimelineView);
    view?.showSpan(start, length, process);
    view?.root.focus();
  }

  showInTree(tree, node) {
    const view = this.showView(TreeView);
    if (node.depth) view.goTo(tree, node);
    view.root.focus();
  }

  showInFlameGraph(tree, node) {
    if (tree.upward) return;
    const view = this.showView(FlameView);
    view.goTo(tree, node);
    view.root.focus();
  }

  showCall(call, style) {
    const view = this.showView(TimelineView);
    view?.root.focus();
    view?.showCall(call, style);
  }

  /** Goes to the longest call of a path, or where that is not known to the longest of its name. */
  showInTimeline(tree, node) {
    const { style } = node;
    const calls = tree.callsOf(node);
    if (calls) return this.showCall(calls.longest, style);
    const view = this.showView(TimelineView);
    view?.root.focus();
    if (!view || view.goTo(style)) return;
    showDetails({ style, facts: [["Timeline", "no box of its own has this name"]] });
  }
}

const app = new App(JSON.parse(byId("report").textContent));
if (app.entries.length) {
  await app.showSection(0).catch((error) => {
    app.showMessage("This browser cannot unpack the report, or the file is damaged.");
    throw error;
  });
  // Inside a frame, taking the focus would scroll the page around it.
  if (window === window.top) app.view?.root.focus();
} else {
  app.showMessage("The run had no region, so there is nothing to show.");
}
