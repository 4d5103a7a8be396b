// Measures the page: each text that is cut off or leaves its box, and each pair of things that overlap.
() => {
  const found = [], SLACK = 1.5;
  const sheet = [...document.querySelectorAll("aside")].find((each) => getComputedStyle(each).position === "fixed");
  const root = sheet ?? document.body;
  const name = (node) => JSON.stringify((node.textContent || node.outerHTML).slice(0, 50));
  const spillsAcross = (inner, outer) => inner.left < outer.left - SLACK || inner.right > outer.right + SLACK;
  const spillsDown = (inner, outer) => inner.top < outer.top - SLACK || inner.bottom > outer.bottom + SLACK;

  const things = [...root.querySelectorAll("button, .button, input, progress, .pill, .bar")]
    .map((node) => ({ node, rect: node.getBoundingClientRect() }));
  for (const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
    const node = walker.currentNode;
    for (const line of node.data.matchAll(/\S(.*\S)?/g)) {
      const range = new Range();
      range.setStart(node, line.index);
      range.setEnd(node, line.index + line[0].length);
      // The font's own box is taller than a tight line, so only its middle counts.
      for (const { x, y, width, height } of range.getClientRects()) things.push({ node, rect: new DOMRect(x, y + height / 5, width, height * 0.6) });
    }
  }

  const seen = [];
  for (const { node, rect } of things.filter((each) => each.rect.width > 0 && each.rect.height > 0)) {
    let { left, right, top, bottom } = rect, pans = false;
    for (let parent = node.parentElement; parent; parent = parent === sheet ? null : parent.parentElement) {
      const outer = parent.getBoundingClientRect(), { overflowY } = getComputedStyle(parent);
      pans ||= parent.matches(".graph") && innerWidth > 1000; // Only the graph may scroll sideways, and not on a phone.
      const encloses = parent.matches("button, .pill, td, header, nav, .banner") || overflowY === "hidden";
      if (encloses ? spillsAcross(rect, outer) || spillsDown(rect, outer) : !pans && (overflowY === "auto" || parent === document.body) && spillsAcross(rect, outer))
        found.push(`${name(node)} is cut off by ${parent.localName}.${parent.className}`);
      if (overflowY === "auto") [left, right, top, bottom] = [Math.max(left, outer.left), Math.min(right, outer.right), Math.max(top, outer.top), Math.min(bottom, outer.bottom)];
    }
    if (left < right && top < bottom) seen.push({ node, left, right, top, bottom });
  }
  seen.forEach((one, index) => {
    for (const other of seen.slice(index + 1)) {
      const across = Math.min(one.right, other.right) - Math.max(one.left, other.left), down = Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top);
      if (across > SLACK && down > SLACK && !one.node.contains(other.node) && !other.node.contains(one.node)) found.push(`${name(one.node)} overlaps ${name(other.node)}`);
    }
  });
  return [...new Set(found)];
}
