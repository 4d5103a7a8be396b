// A plan in a file of its own.
import { Board } from "./board.js";
import { h } from "./dom.js";

const shown = JSON.parse(document.getElementById("plan").textContent);
const board = new Board();
const saved = `This is a saved plan, made at ${shown.saved}. It is not live, so the cluster and the source may have changed since.`;
const idle = !shown.hasWork && !shown.remarks.some((each) => each.level === "refused");
document.body.append(h("div", { class: "banner", role: "note" }, saved), h("main", {}, board.element));
board.show({ ...shown, plan: true }, h("h1", {}, shown.title), idle && "There is nothing to do.");
addEventListener("keydown", (event) => event.key === "Escape" && board.close());
