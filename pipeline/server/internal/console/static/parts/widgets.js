// The small pieces that every view is made of.

import { h, svg } from "../lib/dom.js";
import { count } from "../lib/format.js";

export const card = (title, aside, ...body) => h("section.card", h("header", h("h2", title), aside && h(".aside", aside)), body);
export const empty = (title, ...hint) => h(".empty", h("b", title), h("p", hint));
export const loading = () => h(".empty.loading", { role: "status" }, "Loading…");
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);
export const notice = (tone, title, ...body) => h(".notice", { class: tone }, h("b", title), h("div", body));
export const tile = (label, figure, unit, below) => h(".tile", h("p", label), h("p.figure", figure, h("span", unit)), h(".below", below));

/** failure shows an error of the API, or nothing for null. */
export const failure = (error, title = "Cannot load this") => error && h("div", { role: "alert" },
  notice("bad", title, error.problems?.length ? h("ul", error.problems.map((problem) => h("li", problem))) : error.message));

/** pill shows the state of a job, an input or a revision. */
export const pill = (state) => h("span.pill", { "data-state": state }, state.replace("_", " "));

const tones = new Map(["APPROVE", "SCORE", "FLAG", "REVIEW", "BLOCK", "REJECTED"].map((name) => [name, name.toLowerCase()]));
const builtIn = tones.size, spareTones = 5;

/** tone returns the class that colours a decision. Users' own labels take turns at the spare colours. */
export function tone(decision) {
  if (!tones.has(decision)) tones.set(decision, `own${(tones.size - builtIn) % spareTones}`);
  return `tone-${tones.get(decision)}`;
}

/** byRank orders decisions from the mildest, and users' own labels by name. */
export function byRank(a, b) {
  const rank = (name) => [...tones.keys()].slice(0, builtIn).indexOf(name) >>> 0;
  return rank(a) - rank(b) || a.localeCompare(b);
}

export const badge = (decision) => h("span.badge", { class: tone(decision), title: decision }, decision);

/** table takes headings, of which those that start with > are for numbers, and rows of cells. */
export function table(name, headings, rows) {
  const align = (i) => ({ class: headings[i].startsWith(">") && "n" });
  return h(".scroll", h(`table.${name}`,
    h("thead", h("tr", headings.map((text, i) => h("th", { scope: "col", ...align(i) }, text.replace(/^>/, ""))))),
    h("tbody", rows.map((cells) => h("tr", cells.map((cell, i) => h("td", align(i), cell)))))));
}

/** meter is a bar, filled by some parts: [share of 1, class]. The figure beside it speaks for it. */
export function meter(...parts) {
  let x = 0;
  return svg("svg.meter", { "aria-hidden": "true" }, parts.map(([share, kind]) => {
    const bar = svg("rect", { class: kind, x: `${x}%`, width: `${share > 0 ? Math.max(0.6, 100 * share) : 0}%`, height: "100%" });
    x += 100 * share;
    return bar;
  }));
}

/** Pager cuts a list into pages, and calls turned when the reader wants another. */
export class Pager {
  page = 0;

  constructor(size, turned) {
    Object.assign(this, { size, turned });
  }

  slice(list) {
    this.page = Math.max(0, Math.min(this.page, Math.ceil(list.length / this.size) - 1));
    return list.slice(this.page * this.size, (this.page + 1) * this.size);
  }

  controls({ length }) {
    const first = this.page * this.size, last = Math.min(length, first + this.size);
    const turn = (by) => () => { this.page += by; this.turned(); };
    return length > this.size && h(".pager", h("span", `${count(first + 1)}–${count(last)} of ${count(length)}`),
      button("Previous", turn(-1), { disabled: first === 0 }), button("Next", turn(1), { disabled: last === length }));
  }
}
