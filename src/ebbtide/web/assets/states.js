// How each state looks, most urgent first. Each has a sign, so that colour is never the only cue.
import { h } from "./dom.js";

const LOOKS = {
  stuck: "red !", failing: "red ✕", failed: "red ✕", degraded: "red ✕",
  held: "amber ‖", waiting: "amber …", terminating: "amber ↓",
  running: "blue ◐", syncing: "blue ◐", deleting: "blue ◐", progressing: "blue ◐", outofsync: "amber ≠", missing: "grey ○",
  unknown: "grey ?", suspended: "violet ‖", skipped: "grey »", delete: "rose −", stop: "rose −",
  settle: "violet …", update: "amber ~", create: "green +", start: "green +", run: "violet ▸",
  healthy: "green ✓", synced: "green ✓", done: "green ✓", succeeded: "green ✓", gone: "teal ✓",
};
const RANK = Object.keys(LOOKS);

export const look = (state) => (LOOKS[state.toLowerCase()] ?? "grey ·").split(" ");
export const urgency = (state) => (RANK.includes(state) ? RANK.indexOf(state) : RANK.length);
export const stateOf = (node) => (node.state === "healthy" && node.sync === "OutOfSync" ? "outofsync" : node.state);
export const named = (node) => [node.kind, node.namespace, node.name].filter(Boolean).join("/");
export const sign = (state) => h("span", { class: `sign ${look(state)[0]}`, "aria-hidden": "true" }, look(state)[1]);

export const pill = (state, words = state) =>
  state && h("span", { class: `pill ${look(state)[0]}` }, sign(state), words.replace("outofsync", "out of sync"));

// An app that is failing is never shown as healthy, though its old objects may be.
export const standing = ({ health, failures }) =>
  (failures.length ? [pill("Failing"), !["Healthy", "Unknown"].includes(health) && pill(health)] : pill(health));

// What a search looks at.
export const wordsOf = (node) =>
  [named(node), stateOf(node), stateOf(node).replace("outofsync", "out of sync").replace(/failing|failed|degraded/, "failing failed failure error"), node.message ?? ""];

export function tally(nodes) {
  const counts = {};
  for (const node of nodes) counts[stateOf(node)] = (counts[stateOf(node)] ?? 0) + 1;
  return counts;
}

export const ranked = (counts) => Object.entries(counts).sort(([a], [b]) => urgency(a) - urgency(b));

export const bar = (counts) =>
  h("span", { class: "bar" }, ranked(counts).map(([state, number]) =>
    h("i", { class: look(state)[0], title: `${number} ${state}`, style: { flexGrow: number } })));
