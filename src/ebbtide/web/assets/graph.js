// Draws the boxes and arrows that the server has placed, and lets people move about in them.
import { fill, fits, h } from "./dom.js";
import { bar, look, named, ranked, sign, tally, urgency, wordsOf } from "./states.js";

const MARGIN = 22;
// A graph shrinks to the window's width down to the first scale. If it must scroll anyway, it takes the second.
const SMALLEST = 0.45, READABLE = 0.85;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Graph {
  constructor(select) {
    this.select = select;
    this.hint = h("small", {}, "Drag to see the rest");
    this.sheet = h("div", { class: "sheet" });
    this.frame = h("div", { class: "frame" }, this.sheet);
    this.element = h("div", { class: "graph", "aria-label": "Graph", role: "group" }, this.frame);
    this.element.onkeydown = (event) => this.press(event);
    this.element.onpointermove = (event) => event.buttons === 1 && this.element.scrollBy(-event.movementX, -event.movementY);
    this.element.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.08 : 1 / 1.08);
    }, { passive: false });
    new ResizeObserver(() => this.resize()).observe(this.element);
  }

  draw(drawing, chosen, search) {
    const first = !this.drawing;
    this.drawing = drawing;
    const { nodes, boxes, arrows, size } = drawing;
    const at = boxes.findIndex((box) => box.members.some((index) => nodes[index].id === chosen.id));
    const isLit = ({ ends }) => (chosen.arrow ? `${ends}` === `${chosen.arrow}` : ends.includes(at));
    const lines = [...arrows].sort((a, b) => isLit(a) - isLit(b)).map((arrow) => this.arrow(arrow, isLit(arrow)));
    this.boxes = boxes.map((box, index) => this.box(box, index === at, search));
    const inOrder = [...boxes.keys()].sort((a, b) => boxes[a].at[0] - boxes[b].at[0] || boxes[a].at[1] - boxes[b].at[1]);
    fill(this.sheet, h("svg", { width: size[0], height: size[1] }, lines), inOrder.map((index) => this.boxes[index]));
    this.resize();
    if (first) this.reveal();
  }

  // Scrolls to the most urgent box, if any is in trouble.
  reveal() {
    const [box] = this.boxes.filter((each) => urgency(each.dataset.state) <= urgency("held")).sort((a, b) => urgency(a.dataset.state) - urgency(b.dataset.state));
    if (!box) return;
    const [inner, outer] = [box, this.element].map((each) => each.getBoundingClientRect());
    this.element.scrollBy(inner.left - outer.left - outer.width / 2, inner.top - outer.top - outer.height / 2);
  }

  box({ members, at, height, title, caption }, chosen, search) {
    const nodes = members.map((index) => this.drawing.nodes[index]);
    const [first] = nodes, many = nodes.length > 1;
    const [[state]] = ranked(tally(nodes));
    const parts = many ? nodes : first.parts;
    const found = nodes.some((node) => fits(search, ...wordsOf(node)));
    const label = `${many ? title : named(first)}: ${state}`;
    return h("button", {
      class: ["box", look(state)[0], many && "many", chosen && "chosen", !found && "faint"].filter(Boolean).join(" "),
      style: { left: `${at[0]}px`, top: `${at[1]}px`, width: `${this.drawing.boxWidth}px`, height: `${height}px` },
      "data-key": first.id, "data-state": state, "aria-label": label, title: label,
      onclick: () => this.select({ id: first.id, group: many }),
    }, sign(state), h("span", {}, h("b", {}, title), caption.map((line) => h("small", {}, line))), parts && bar(tally(parts)));
  }

  arrow({ ends, curve }, lit) {
    if (!curve.length) return null;
    const [start, ...rest] = curve, [x, y] = curve.at(-1);
    const d = `M${start}C${rest.join(" ")}`;
    const group = h("g", { class: lit ? "arrow lit" : "arrow", onclick: () => this.select({ arrow: ends }) },
      h("path", { class: "reach", d }), h("path", { d }), h("path", { class: "head", d: `M${x},${y}l-7,-3.5v7z` }));
    group.onpointerenter = () => { this.element.title = this.reasons(ends).slice(0, 5).join("\n"); };
    group.onpointerleave = () => { this.element.title = ""; };
    return group;
  }

  reasons(ends) {
    const [from, to] = ends.map((box) => new Set(this.drawing.boxes[box]?.members));
    return this.drawing.edges.filter(([a, b]) => from.has(a) && to.has(b)).flatMap((edge) => edge[2]);
  }

  // With no factor, the whole graph fits the window, however small that makes it.
  zoom(factor) {
    this.whole = !factor;
    this.chosenScale = factor && Math.min(Math.max(this.scale * factor, 0.1), 2.5);
    this.resize();
  }

  resize() {
    if (!this.drawing) return;
    const [width, height] = this.drawing.size, { offsetWidth, offsetHeight } = this.element;
    const [across, down] = [(offsetWidth - 2 * MARGIN) / width, (offsetHeight - 2 * MARGIN) / height];
    const limits = this.whole ? [across, down] : [across < SMALLEST ? READABLE : across, Math.max(down, READABLE)];
    this.scale = this.chosenScale || Math.min(...limits, 1.2);
    this.sheet.style.transform = `scale(${this.scale})`;
    Object.assign(this.frame.style, { width: `${width * this.scale}px`, height: `${height * this.scale}px` });
    this.hint.hidden = this.scale <= Math.min(across, down);
  }

  press(event) {
    const factor = { "+": 1.2, "=": 1.2, "-": 1 / 1.2, 0: 0 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (factor !== undefined) return this.zoom(factor);
    const way = DIRECTIONS[event.key], from = this.drawing.boxes[this.boxes.indexOf(event.target)];
    if (!way || !from) return;
    event.preventDefault();
    const distances = this.drawing.boxes.map(({ at }) => {
      const [dx, dy] = [at[0] - from.at[0], at[1] - from.at[1]];
      const ahead = dx * way[0] + dy * way[1];
      return ahead > 10 ? ahead + 3 * Math.abs(dx * way[1] + dy * way[0]) : Infinity;
    });
    const nearest = Math.min(...distances);
    if (nearest < Infinity) this.boxes[distances.indexOf(nearest)].focus();
  }
}
