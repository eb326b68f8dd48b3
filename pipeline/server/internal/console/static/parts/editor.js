// A text box with line numbers, in which faulty lines can be marked.

import { h, patch } from "../lib/dom.js";

export function editor(id, label, changed) {
  let faulty = new Set();
  const gutter = h("pre.gutter", { "aria-hidden": "true" });
  const box = h("textarea", {
    id, "aria-label": label, wrap: "off", spellcheck: "false", autocapitalize: "off", autocomplete: "off",
    oninput: () => { number(); changed(); },
    onscroll: () => { gutter.scrollTop = box.scrollTop; },
  });
  function number() {
    const runs = [""];
    box.value.split("\n").forEach((_, i) => {
      if (faulty.has(i + 1)) runs.push(h("mark", i + 1), "\n");
      else runs[runs.length - 1] += `${i + 1}\n`;
    });
    patch(gutter, runs);
  }
  return {
    element: h(".editor", gutter, box),
    get text() { return box.value; },
    set text(text) { box.value = text; number(); },
    mark(lines) { faulty = new Set(lines); number(); },
    /** show selects a line, counted from 1, and brings it into view. */
    show(line) {
      const lines = box.value.split("\n"), start = lines.slice(0, line - 1).reduce((at, text) => at + text.length + 1, 0);
      box.focus();
      box.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
      box.scrollTop = (line - 4) * parseFloat(getComputedStyle(box).lineHeight);
    },
  };
}
