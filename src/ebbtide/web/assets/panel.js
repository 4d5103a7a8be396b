// What is said beside the graph: of the whole, a group, an arrow or one object.
import { brief, count, fits, h } from "./dom.js";
import { named, pill, sign, stateOf, urgency, wordsOf } from "./states.js";

const MOST = 100;
const LEVELS = {
  refused: "Refused", error: "Errors", data: "Data that is destroyed", progress: "Under way",
  confirm: "Needs confirmation", warning: "Warnings", swept: "Goes with its Namespace or CRD", kept: "Kept", note: "Notes",
};

const section = (title, items, tone = "") =>
  items?.length > 0 && h("section", { class: tone }, h("h3", {}, title), h("ul", {}, items.map((item) => h("li", {}, item))));

const capped = (items, show) =>
  [...items.slice(0, MOST).map(show), ...(items.length > MOST ? [`and ${items.length - MOST} more; search to narrow them`] : [])];

const entry = (node, select, says) =>
  h("button", { class: "entry", "data-key": node.id, onclick: () => select({ id: node.id }) },
    sign(stateOf(node)), h("span", {}, named(node), says && h("small", {}, says)));

const entries = (nodes, select, search = "") =>
  capped(nodes.filter((node) => fits(search, ...wordsOf(node))).sort((a, b) => urgency(stateOf(a)) - urgency(stateOf(b))),
    (node) => entry(node, select, brief(node.message)));

export function wholePanel({ drawing, facts, remarks, failures }, select, search) {
  const troubled = drawing.nodes.filter((node) => urgency(stateOf(node)) <= urgency("outofsync"));
  return [
    search.trim() && (section("Matches", entries(drawing.nodes, select, search)) || h("p", {}, "Nothing matches.")),
    section("Failing", failures, "error"),
    Object.entries(LEVELS).map(([level, title]) =>
      section(title, remarks.filter((each) => each.level === level).map((each) => each.message), level)),
    section("To look at", entries(troubled, select)),
    h("dl", {}, Object.entries(facts).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    drawing.nodes.length > 0 && h("p", { class: "quiet" },
      h("span", { class: "wide" }, "What is on the left comes first. Choose a box or an arrow to see why."),
      h("span", { class: "narrow" }, "The objects below are in order. Choose one to see why.")),
  ];
}

export const groupPanel = (nodes, select, search) =>
  [h("h2", {}, count(nodes.length, "object")), section("In this group", entries(nodes, select, search))];

export const arrowPanel = (reasons) => [h("h2", {}, "Why this order"), section("Because", capped(reasons, String))];

export function nodePanel(node, { drawing, plan }, details, select, linked) {
  const index = drawing.nodes.indexOf(node);
  const neighbours = (mine, theirs) => capped(drawing.edges.filter((edge) => edge[mine] === index),
    (edge) => entry(drawing.nodes[edge[theirs]], select, edge[2].join("\n")));
  const problem = details?.error ?? details?.unread?.message ?? details?.uncompared?.message;
  return [
    h("p", { class: "quiet" }, [node.kind, node.namespace].filter(Boolean).join(" · ")),
    h("h2", {}, node.name),
    h("p", { class: "pills" }, pill(node.state), pill(node.sync), linked && node.link && h("a", { href: `#${node.link}` }, "Open →")),
    node.message && h("p", { class: "message" }, node.message),
    problem && section("Could not read", [problem], "warning"),
    details?.why && why(details.why),
    section("Diff", (node.diff ?? details?.diff)?.map(difference)),
    section(plan ? "Waits for" : "Needs", neighbours(1, 0)),
    section(plan ? "Holds back" : "Needed by", neighbours(0, 1)),
    section("Has", entries(node.parts ?? [], select)),
    details?.events && section("Events", details.events.length ? details.events.map(happening) : ["None"]),
  ];
}

const difference = ([path, before, after]) => [
  h("code", {}, path), before !== null && h("del", {}, `− ${before}`), after !== null && h("ins", {}, `+ ${after}`),
];

const happening = ({ at, type, reason, message, count: times }) => [
  h("b", { class: type === "Warning" && "alarm" }, reason), ` ${message}`,
  h("small", {}, new Date(at).toLocaleString() + (times > 1 ? `, ${times} times` : "")),
];

function why({ findings, remedies }) {
  const finding = ({ objects, says, certainty, evidence, because }) => [
    objects.length > 0 && h("b", {}, objects.slice(0, 3).map(named).join(", ") + (objects.length > 3 ? ", …: " : ": ")),
    h("span", { class: !because.length && "alarm" }, says), certainty !== "certain" && ` (${certainty})`,
    evidence.map((each) => h("small", {}, each)),
    because.length > 0 && h("ul", { class: "tree" }, because.map((each) => h("li", {}, finding(each)))),
  ];
  const remedy = ({ does, risk, commands }) =>
    [`${does}.`, risk && h("small", { class: "alarm" }, `Risk: ${risk}.`), commands.map((each) => h("pre", {}, each))];
  return [
    section("Why", findings.map(finding), "why"),
    section("What to do", remedies.filter((each) => each.resort !== "last").map(remedy)),
    section("Last resort", remedies.filter((each) => each.resort === "last").map(remedy)),
  ];
}
