// What stands above a graph: how an app or a plan stands, and what can be done about it.
import { call } from "./api.js";
import { count, h } from "./dom.js";
import { TYPES } from "./list.js";
import { pill, standing } from "./states.js";

// Makes a plan, and gives its place. With no `prune`, the server decides.
export const propose = async (place, action, prune = "") => `#plan/${(await call("POST", `plan/${place}/${action}?prune=${prune}`)).id}`;

const title = ([type, namespace, name], verb = "") =>
  h("div", { class: "title" }, h("small", {}, `${TYPES[type]} in ${namespace}`), h("h1", {}, verb + name));

// `page` says whether it is `readOnly` or `unattended`, and has `button` and `attempt` for what may fail.
export function subjectHeading(view, { readOnly, button }) {
  const { subject, sync, cannot, running } = view;
  const offer = (action, words, preview, tone) => {
    const act = async () => { location.hash = await propose(subject.join("/"), action); };
    return readOnly ? !cannot[action] && button(preview, act) : button(words, act, tone, cannot[action]);
  };
  return [title(subject), h("span", { class: "pills" }, standing(view), pill(sync)), h("div", { class: "actions" },
    running && h("a", { href: `#plan/${running.id}` }, `Watch the ${running.action === "sync" ? "sync" : "deletion"} →`),
    subject[0] !== "set" && offer("sync", "Sync…", "Preview changes", "primary"),
    offer("delete", "Delete…", "Preview removal", ""))];
}

// Where Cancel, Back and Escape lead from a plan.
export const wayBack = ({ subject, plan }) => (plan.action === "delete" && plan.phase === "succeeded" ? "#" : `#${subject.join("/")}`);

export function planHeading(view, { readOnly, unattended, button, attempt }) {
  const { subject, plan, drawing } = view, { id, action, phase, refused, stoppable, deletions, prune, hasWork } = plan;
  const verb = action === "sync" ? "Sync" : "Delete", asking = phase === "proposed" && !refused && hasWork && !readOnly;
  const again = (pruning) => async () => location.replace(await propose(subject.join("/"), action, pruning));
  const finished = drawing.nodes.filter((node) => ["done", "gone"].includes(node.state)).length;
  const state = refused ? pill("failed", "refused") : phase === "running" && unattended ? pill("waiting") : pill(phase, phase.replace("proposed", "plan"));
  const pruning = h("input", { type: "checkbox", checked: prune, "data-key": "prune", onchange: () => attempt("prune", again(!prune)) });
  return [title(subject, readOnly ? `Plan to ${action} ` : `${verb} `), state,
    h("div", { class: "actions" },
      phase === "running" && h("progress", { value: `${finished}`, max: drawing.nodes.length }),
      h("span", { class: "verdict" }, verdict(view), asking && " Go ahead?"),
      phase === "proposed" && action === "sync" &&
        h("label", { title: "Also delete the app's objects that its source no longer has" }, pruning, readOnly ? "Preview with pruning" : "Prune"),
      h("a", { class: "button", href: wayBack(view), "data-key": "back" }, asking ? "Cancel" : "Back"),
      ["outdated", "failed", "stopped"].includes(phase) && button("Plan again", again(prune)),
      phase === "running" && stoppable && !readOnly && button("Stop", () => call("POST", `stop/${id}`)),
      asking && button(verb, () => call("POST", `run/${id}`), deletions || action === "delete" ? "danger" : "primary"))];
}

function verdict({ plan: { phase, refused, hasWork, deletions, prune }, remarks }) {
  const among = (level) => remarks.filter((each) => each.level === level).length;
  if (phase === "outdated") return "Another plan has been run since this one was made.";
  if (phase !== "proposed" || refused) return "";
  if (!hasWork && among("kept")) return `There is nothing to do${prune ? "" : " without pruning"}.`;
  // What a guard keeps from being pruned is among the warnings.
  if (!hasWork) return among("warning") ? "There is nothing to do, but see the warnings." : "There is nothing to do. The cluster matches the source.";
  const data = among("data") ? `, and destroys the data of ${count(among("data"), "claim")}` : "";
  return deletions ? `This deletes ${count(deletions, "object")}${data}.` : "This deletes no objects.";
}
