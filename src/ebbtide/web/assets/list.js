// Every app, Application and set, and what `ebbtide protect` is holding.
import { brief, count, fill, fits, h } from "./dom.js";
import { bar, pill, standing } from "./states.js";

export const TYPES = { app: "App", application: "Application", set: "ApplicationSet" };
const MOST_ROWS = 500, MOST_HOLDS = 20;
// Each filter's label, the state that it looks like, and the rows that it keeps.
const FILTERS = [
  ["All", "", () => true],
  ["Failing", "failing", (row) => row.failures.length > 0],
  ["Held", "held", (row) => row.held > 0],
  ["Out of sync", "outofsync", (row) => row.sync === "OutOfSync"],
  ["Progressing", "progressing", (row) => row.health === "Progressing" || row.sync === "Syncing"],
  ["Missing", "missing", (row) => row.health === "Missing"],
  ["Healthy", "healthy", (row) => row.health === "Healthy" && !row.failures.length],
];

export class List {
  constructor() {
    this.search = h("input", { type: "search", placeholder: "Search by name, state or cause", "aria-label": "Search", oninput: () => this.draw() });
    this.body = h("div", {});
    [this.filter] = FILTERS;
    this.element = h("div", { class: "list" }, h("header", {}, h("h1", {}, "Apps"), this.search), this.body);
  }

  show(view, _heading, problem) {
    [this.view, this.problem] = [view, problem];
    this.draw();
  }

  draw() {
    const { rows, alarms, held, warned, deleted } = this.view, search = this.search.value;
    const searched = rows.filter((row) => fits(search, ...words(row)));
    const found = searched.filter(this.filter[2]);
    const titles = ["Name", "Type", "Health", "Sync", "Destination", "Contents"];
    fill(this.body,
      this.problem,
      alarms.map((message) => h("p", { class: "callout" }, message)),
      holds("Held by ebbtide protect", held, "is held for", search),
      rows.length > 0 && h("div", { class: "pills filters", role: "group", "aria-label": "Filter" }, FILTERS.map((each) => this.choice(each, searched))),
      found.length > 0 && h("table", {}, h("thead", {}, h("tr", {}, titles.map((title) => h("th", {}, title)))), h("tbody", {}, found.slice(0, MOST_ROWS).map(line))),
      found.length > MOST_ROWS && h("p", { class: "quiet" }, `There are ${found.length - MOST_ROWS} more. Search to narrow them.`),
      !found.length && h("p", { class: "notice" }, rows.length ? "Nothing matches." : "There are no apps. Make one with: ebbtide sync NAME -f SOURCE"),
      deleted && h("p", { class: "quiet" }, "The app that this page was started with has been deleted. ", h("a", { href: `#${deleted.join("/")}` }, "See its source")),
      holds("What ebbtide protect would have held, were it not in warn mode", warned, "would have been held for", search));
  }

  choice(filter, rows) {
    const [label, state, keeps] = filter, number = rows.filter(keeps).length, chosen = filter === this.filter;
    const onclick = () => {
      this.filter = chosen ? FILTERS[0] : filter;
      this.draw();
    };
    return (number > 0 || chosen || !state) &&
      h("button", { class: "filter", "aria-pressed": `${chosen}`, "data-key": label, onclick }, pill(state || "all", `${label} ${number}`));
  }
}

const words = ({ subject, health, sync, where, set, failures, held }) => [
  TYPES[subject[0]], ...subject.slice(1), sync, sync === "OutOfSync" ? "out of sync" : "", where, set, held ? "held" : "",
  ...(failures.length ? ["failing failed failure error", health.replace("Healthy", ""), ...failures] : [health]),
];

function holds(title, reports, verb, search) {
  const found = reports.filter(({ object, message }) => fits(search, "held protect", object, message));
  const item = ({ object, holder, message, user, subject }) => h("li", {},
    h("b", {}, object), ` ${verb} `, h("b", {}, holder), ". ", subject && h("a", { href: `#${subject.join("/")}` }, "Open its app →"),
    h("small", {}, `${message}. The deletion was asked for by ${user}.`));
  return found.length > 0 && h("section", { class: "holds" }, h("h2", {}, title),
    h("ul", {}, found.slice(0, MOST_HOLDS).map(item), found.length > MOST_HOLDS && h("li", {}, `There are ${found.length - MOST_HOLDS} more. Search to narrow them.`)));
}

function line(row) {
  const { subject, sync, where, set, counts, failures, held } = row;
  const [type, namespace, name] = subject, place = subject.join("/");
  const size = count(Object.values(counts).reduce((a, b) => a + b, 0), type === "set" ? "Application" : "object");
  const cells = [
    [h("a", { href: `#${place}`, "data-key": place }, name), h("small", {}, namespace), failures.slice(0, 3).map((each) => h("p", { class: "cause" }, brief(each)))],
    [TYPES[type], set && h("small", {}, `of ${set}`)],
    h("span", { class: "pills" }, standing(row), held > 0 && pill("held", `${held} held`)),
    pill(sync), where, [h("small", {}, size), bar(counts)],
  ];
  return h("tr", { class: failures.length > 0 && "failing" }, cells.map((cell) => h("td", {}, cell)));
}
