// The pair of live charts: events, and decisions.

import { h, patch } from "../lib/dom.js";
import { percent, rate, sum } from "../lib/format.js";
import { latest, lines, stacks } from "./charts.js";
import { button, byRank, card, empty, tone } from "./widgets.js";

const byDecision = (counts) => new Map(Object.entries(counts.decisions ?? {}));

/** total adds up rates, or jobs' counters, each times the weight at its index. */
export function total(list, weight = () => 1) {
  const decisions = new Map();
  list.forEach((counts, i) => byDecision(counts).forEach((n, name) => decisions.set(name, (decisions.get(name) ?? 0) + n * weight(i))));
  const add = (key) => sum(list.map((counts, i) => counts[key] * weight(i)));
  return { records: add("records"), rejected: add("rejected"), decisions: Object.fromEntries(decisions) };
}

/** rateCharts returns an element, and the function that draws rates in it. */
export function rateCharts() {
  const element = h(".halves"), muted = new Set();
  function draw(rates) {
    const times = rates.map((rate) => rate.time), seconds = rates.map(byDecision);
    const flow = [["Events", "tone-accent", "records"], ["Dead letters", "tone-block", "rejected"]]
      .map(([name, kind, key]) => ({ name, kind, values: rates.map((rate) => rate[key]) }));
    const mix = [...new Set(seconds.flatMap((counts) => [...counts.keys()]))].sort(byRank)
      .map((name) => ({ name, kind: tone(name), values: seconds.map((second) => second.get(name) ?? 0) }));
    const decided = sum(mix, ({ values }) => sum(values));
    const toggle = (name) => () => { muted.delete(name) || muted.add(name); draw(rates); };
    const waiting = rates.length < 2 && empty("Measuring", "The chart appears in a few seconds.");
    patch(element,
      card("Events a second", null, waiting || [lines("Events and dead letters a second", times, flow),
        h(".legend", flow.map(({ name, kind, values }) => h("span.key", { class: kind }, name, h("b", rate(latest(values))))))]),
      card("Decisions a second", null, waiting || [stacks("Decisions a second", times, mix.filter(({ name }) => !muted.has(name))),
        h(".legend", mix.map(({ name, kind, values }) => button([h("span.clip", name), h("b", percent(sum(values), decided))], toggle(name),
          { class: `key ${kind}`, title: "Its share of the time shown. Click to hide or show it.", "aria-pressed": String(!muted.has(name)) })))]));
  }
  return { element, draw };
}
