// The page: which view is shown, and what can be done in it.
import { call, follow, takeToken } from "./api.js";
import { Board } from "./board.js";
import { count, fill, h } from "./dom.js";
import { List, TYPES } from "./list.js";
import { pill } from "./states.js";

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let feed, place, screen, latest, setting = {}, prune, failure, busy, guided;

function open() {
  takeToken();
  if (place !== location.hash.slice(1)) {
    place = location.hash.slice(1);
    screen = place ? new Board(readDetails) : new List();
    latest = failure = undefined;
    fill(main, h("p", { class: "notice" }, "Reading the cluster…"));
  }
  feed?.abort();
  feed = new AbortController();
  if (!document.hidden) follow(place, listeners, feed.signal); // A browser allows few connections to one server.
}

const listeners = {
  view: show,
  guide,
  lost: (reason) => alarm(reason && `The connection to the cluster is lost, so this may be out of date. Trying again. (${reason})`),
  cut: (error) => alarm(error instanceof TypeError ? "ebbtide ui does not answer. Is it still running?" : error.message),
  setting(given) {
    setting = given;
    prune ??= given.prune;
    fill(byId("cluster"), given.cluster, given.readOnly && pill("read-only"));
  },
};

function alarm(words) {
  fill(byId("lost"), words);
  main.classList.toggle("stale", Boolean(words));
}

function show(view) {
  if (!view) return;
  if (view.error) {
    if (latest && view.passing) return show({ ...latest, trouble: view.error });
    latest = undefined;
    return fill(main, h("p", { class: "notice" }, view.error, h("br", {}), h("a", { href: "#" }, "All apps")));
  }
  latest = view;
  if (!screen.element.isConnected) fill(main, screen.element);
  document.title = view.subject ? `${view.subject[2]} · Ebbtide` : "Ebbtide";
  const problem = failure || view.trouble;
  screen.show(view, view.subject && (view.plan ? planHeading(view) : subjectHeading(view)),
    problem && h("p", { class: "failure", role: "alert" }, problem));
}

function readDetails({ home, group = "", kind, namespace = "", name }) {
  return call("GET", `object/${home ?? latest.subject.join("/")}?${new URLSearchParams({ group, kind, namespace, name })}`);
}

function button(words, act, tone = "", unavailable = "") {
  async function onclick() {
    if (busy) return;
    [busy, failure] = [!unavailable && words, unavailable];
    show(latest);
    if (busy) await act().catch((error) => { failure = error.message; });
    busy = false;
    show(latest);
  }
  const attributes = { class: tone, "data-key": words, title: unavailable, "data-unavailable": Boolean(unavailable), onclick };
  return h("button", attributes, busy === words ? "Working…" : words);
}

const title = ([type, namespace, name], verb = "") =>
  h("div", {}, h("small", {}, `${TYPES[type]} in ${namespace}`), h("h1", {}, verb + name));

function subjectHeading({ subject, health, sync, cannot, running }) {
  const propose = (action) => async () => {
    location.hash = `plan/${(await call("POST", `plan/${subject.join("/")}/${action}?prune=${prune}`)).id}`;
  };
  const pruning = h("input", { type: "checkbox", checked: prune, "data-key": "prune", onchange: () => { prune = pruning.checked; } });
  return [title(subject), pill(health), pill(sync), h("div", { class: "actions" },
    running && h("a", { href: `#plan/${running.id}` }, `Watch the ${running.action} →`),
    !cannot.sync && h("label", {}, pruning, "Prune"),
    subject[0] !== "set" && button("Sync…", propose("sync"), "primary", cannot.sync),
    button("Delete…", propose("delete"), "", cannot.delete))];
}

function planHeading({ subject, plan, drawing, remarks }) {
  const { id, action, phase, refused, stoppable, deletions } = plan;
  const verb = action === "sync" ? "Sync" : "Delete", asking = phase === "proposed" && !refused;
  const claims = remarks.filter((each) => each.level === "data").length;
  const data = claims ? `, and destroys the data of ${count(claims, "claim")}` : "";
  const loss = deletions ? `This deletes ${count(deletions, "object")}${data}.` : "This deletes no objects.";
  const back = action === "delete" && phase === "succeeded" ? "" : subject.join("/");
  const finished = drawing.nodes.filter((node) => ["done", "gone"].includes(node.state)).length;
  return [title(subject, `${verb} `), refused ? pill("failed", "refused") : pill(phase, phase.replace("proposed", "plan")),
    h("div", { class: "actions" },
      phase === "running" && h("progress", { value: `${finished}`, max: drawing.nodes.length }),
      asking && h("span", {}, setting.readOnly ? "This page is read-only." : `${loss} Go ahead?`),
      h("a", { class: "button", href: `#${back}`, "data-key": "back" }, asking ? "Cancel" : "Back"),
      phase === "running" && stoppable && !setting.readOnly && button("Stop", () => call("POST", `stop/${id}`)),
      asking && !setting.readOnly && button(verb, () => call("POST", `run/${id}`), deletions || action === "delete" ? "danger" : "primary"))];
}

function guide(said) {
  fill(byId("guide"), said && [h("span", {}, said.words),
    said.button && h("button", { class: "primary", "data-key": "onward", onclick: () => call("POST", "onward") }, said.button)]);
  if (said && said.place !== guided) location.hash = guided = said.place;
}

byId("theme").onclick = () => {
  const dark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  document.documentElement.style.colorScheme = localStorage.theme = dark ? "light" : "dark";
};
document.documentElement.style.colorScheme = localStorage.theme ?? "";
addEventListener("hashchange", open);
document.addEventListener("visibilitychange", open);
open();
