// A graph with its heading, search and panel. The page and a plan's file share it.
import { fill, h } from "./dom.js";
import { Graph } from "./graph.js";
import { arrowPanel, groupPanel, nodePanel, wholePanel } from "./panel.js";
import { pill, ranked, tally } from "./states.js";

export class Board {
  // `readDetails` gives an object's events and why tree, where there is a server to ask.
  constructor(readDetails) {
    this.readDetails = readDetails;
    this.chosen = {};
    this.graph = new Graph(this.select);
    this.heading = h("header", {});
    this.legend = h("span", { class: "pills" });
    this.panel = h("aside", { "aria-label": "Details" });
    this.search = h("input", { type: "search", placeholder: "Find an object", "aria-label": "Find an object", oninput: () => this.draw() });
    const zoom = (words, label, factor) => h("button", { "aria-label": label, onclick: () => this.graph.zoom(factor) }, words);
    this.tools = h("div", { class: "tools" }, this.search, this.legend,
      h("span", { class: "zoom" }, this.graph.hint, zoom("−", "Zoom out", 1 / 1.2), zoom("+", "Zoom in", 1.2), zoom("Fit", "Fit", 0)));
    this.element = h("div", { class: "board" }, this.heading, this.tools, this.graph.element, this.panel);
  }

  // Closes the details, and says whether any were open.
  close() {
    const open = this.panel.classList.contains("open");
    if (open) this.select({});
    return open;
  }

  show(view, ...heading) {
    this.view = view;
    fill(this.heading, heading);
    this.draw();
    this.refresh();
  }

  select = (chosen) => {
    const fromPanel = this.panel.contains(document.activeElement);
    this.chosen = chosen;
    this.details = null;
    this.draw();
    this.panel.scrollTop = 0;
    if (fromPanel) (this.panel.querySelector("button") ?? this.search).focus();
    this.refresh();
  };

  get node() {
    const withParts = (nodes) => nodes.flatMap((node) => [node, ...withParts(node.parts ?? [])]);
    return this.chosen.id && withParts(this.view.drawing.nodes).find((node) => node.id === this.chosen.id);
  }

  // One request at a time for each choice, and one more if the view has changed meanwhile.
  async refresh() {
    const { chosen, node, view } = this;
    if (!this.readDetails || !node?.kind || chosen.group || chosen.reading) return;
    chosen.reading = true;
    const details = await this.readDetails(node).catch((error) => ({ error: error.message }));
    chosen.reading = false;
    if (chosen !== this.chosen || !this.element.isConnected) return;
    this.details = details;
    this.draw();
    if (view !== this.view) this.refresh();
  }

  draw() {
    const { view, chosen, node, select } = this, { nodes, boxes } = view.drawing, search = this.search.value;
    this.tools.classList.toggle("idle", !nodes.length);
    this.graph.draw(view.drawing, chosen, search);
    const own = view.subject?.[0] === "set" && "ApplicationSet"; // A set's page counts its Applications.
    fill(this.legend, ranked(tally(nodes.filter((each) => each.kind && each.kind !== own))).map((each) => this.filter(...each)));
    const group = chosen.group && boxes.find((box) => box.members.includes(nodes.indexOf(node)));
    const particular = chosen.arrow ? arrowPanel(this.graph.reasons(chosen.arrow))
      : group ? groupPanel(group.members.map((index) => nodes[index]), select, search)
      : node && nodePanel(node, view, this.details, select, Boolean(this.readDetails));
    const close = h("button", { class: "close", "data-key": "close", "aria-label": "Close", onclick: () => select({}) }, "✕");
    this.panel.classList.toggle("open", Boolean(particular));
    fill(this.panel, particular ? [close, particular] : wholePanel(view, select, search));
  }

  filter(state, number) {
    const chosen = this.search.value === state;
    const onclick = () => {
      this.search.value = chosen ? "" : state;
      this.select({});
    };
    return h("button", { class: "filter", "aria-pressed": `${chosen}`, "data-key": state, onclick }, pill(state, `${number} ${state}`));
  }
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.type === "search") return;
  event.preventDefault();
  document.querySelector("input[type=search]")?.focus();
});
