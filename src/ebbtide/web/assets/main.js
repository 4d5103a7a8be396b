// The page: which view is shown, and the banners above it.
import { call, follow, takeToken } from "./api.js";
import { Board } from "./board.js";
import { fill, h } from "./dom.js";
import { planHeading, propose, subjectHeading, wayBack } from "./heading.js";
import { List } from "./list.js";
import { pill } from "./states.js";

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let feed, place, screen, latest, setting, failure, busy, unattended, caption;

function open() {
  takeToken();
  if (place !== location.hash.slice(1)) {
    place = location.hash.slice(1);
    screen = place ? new Board(readDetails) : new List();
    latest = failure = undefined;
    fill(main, h("p", { class: "notice" }, "Reading the cluster…"));
    listeners.unattended("");
  }
  feed?.abort();
  feed = new AbortController();
  if (!document.hidden) follow(place, listeners, feed.signal); // A browser allows few connections to one server.
}

const listeners = {
  view: show,
  guide(said) {
    caption = said;
    // Each caption moves the page once, so that a reload leaves it where the user has taken it.
    if (said && said.id !== sessionStorage.guided) {
      sessionStorage.guided = said.id;
      lead();
    }
    showCaption();
  },
  lost: (reason) => alarm(reason && `The connection to the cluster is lost, so this may be out of date. Trying again. (${reason})`),
  cut: (error) => alarm(error instanceof TypeError ? "ebbtide ui does not answer. Is it still running?" : error.message),
  unattended(words) {
    fill(byId("unattended"), unattended = words);
    show(latest);
  },
  setting(given) {
    const moved = setting && setting.cluster !== given.cluster;
    setting = given;
    fill(byId("cluster"), h("span", {}, given.cluster), given.readOnly && pill("read-only"));
    if (moved) open();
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
    showCaption();
    return fill(main, h("p", { class: "notice" }, view.error, h("br", {}), h("a", { href: "#" }, "All apps")));
  }
  latest = view;
  if (!screen.element.isConnected) fill(main, screen.element);
  document.title = view.subject ? `${view.subject[2]} · Ebbtide` : "Ebbtide";
  const problem = failure || view.trouble, page = { readOnly: setting.readOnly, unattended, button, attempt };
  screen.show(view, view.subject && (view.plan ? planHeading : subjectHeading)(view, page),
    problem && h("p", { class: "failure", role: "alert" }, problem));
  showCaption();
}

function readDetails({ home, group = "", kind, namespace = "", name }) {
  return call("GET", `object/${home ?? latest.subject.join("/")}?${new URLSearchParams({ group, kind, namespace, name })}`);
}

// One thing at a time, so that a plan cannot be run while the one to replace it is being made.
async function attempt(name, act) {
  if (busy) return show(latest);
  [busy, failure] = [name, ""];
  if (name !== "prune") show(latest);
  await act().catch((error) => { failure = error.message; });
  busy = false;
  if (place === location.hash.slice(1)) show(latest);
}

function button(words, act, tone = "", unavailable = "") {
  const onclick = () => attempt(words, unavailable ? () => Promise.reject(new Error(unavailable)) : act);
  const attributes = { class: tone, "data-key": words, title: unavailable, "data-unavailable": Boolean(unavailable), onclick };
  return h("button", attributes, busy === words ? "Working…" : words);
}

// Goes to what the demo's caption is about.
async function lead() {
  const { id, place: home, action } = caption;
  const target = action ? await propose(home, action).catch(() => home) : home;
  if (caption.id === id) location.hash = target;
}

function showCaption() {
  if (!caption) return fill(byId("guide"));
  const { id, words, action, button: onward } = caption;
  const there = action ? latest?.plan?.action === action && latest.plan.phase === "proposed" : place === caption.place;
  fill(byId("guide"), h("span", {}, words),
    !there && h("button", { "data-key": "lead", onclick: lead }, action ? "Show the plan" : "Show me"),
    onward && h("button", { class: "primary", "data-key": "onward", onclick: () => call("POST", `onward/${id}`) }, onward));
}

byId("theme").onclick = () => {
  const dark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  document.documentElement.style.colorScheme = localStorage.theme = dark ? "light" : "dark";
};
document.documentElement.style.colorScheme = localStorage.theme ?? "";
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.repeat || screen.close?.() || (event.target.type === "search" && event.target.value)) return;
  if (latest?.plan && latest.plan.phase !== "running") location.hash = wayBack(latest);
});
addEventListener("hashchange", open);
document.addEventListener("visibilitychange", open);
open();
