// A job's log, newest first.

import { h } from "../lib/dom.js";
import { clock, date } from "../lib/format.js";
import { card, empty } from "../parts/widgets.js";

const keptLines = 1000;

export function logs({ jobApi }) {
  let newest;
  const list = h("ol.log"), none = empty("Nothing logged yet", "Starts, stops, errors and plugins' messages appear here.");
  return {
    element: card("Log", "Newest first", none, list),
    async load() {
      // Asking for the newest line again shows whether the server has restarted, and so numbers its lines afresh.
      let lines = await jobApi.at("logs").list({ after: newest ? newest.sequence - 1 : 0 });
      if (newest && lines.shift()?.time !== newest.time) {
        lines = await jobApi.at("logs").list();
        list.replaceChildren();
        newest = undefined;
      }
      for (const { time, level, message } of lines) {
        list.prepend(h("li", { "data-level": level.toLowerCase() }, h("time", { title: date(time) }, clock(time)), h("b", level), h("span", message)));
      }
      newest = lines.at(-1) ?? newest;
      while (list.children.length > keptLines) list.lastChild.remove();
      none.hidden = Boolean(newest);
    },
  };
}
