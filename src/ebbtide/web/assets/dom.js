// Building elements. Strings only ever become text nodes, so no name or message can be markup.

export function h(tag, attributes, ...children) {
  const drawn = ["svg", "g", "path"].includes(tag);
  const element = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value) element.setAttribute(name, value);
  }
  return fill(element, children);
}

// Replaces the children, and keeps the keyboard's place on the one with the same `data-key`.
export function fill(element, ...children) {
  clearTimeout(element.refill);
  if (element.querySelector("button:active, a:active, label:active, input:active")) {
    element.refill = setTimeout(fill, 30, element, children); // Replacing it now would lose the click.
    return element;
  }
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return element;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

const BRIEF = 300;
export const brief = (words) => (words?.length > BRIEF ? `${words.slice(0, BRIEF)}… (open it to read the rest)` : words);

export const fits = (search, ...texts) =>
  search.toLowerCase().split(/\s+/).every((word) => texts.join(" ").toLowerCase().includes(word));
