// Charts of rates. They stretch to their box, so their labels are HTML.

import { h, svg } from "../lib/dom.js";
import { clock, compact, count, sum } from "../lib/format.js";

const height = 100, minSeconds = 30, steadySeconds = 5;

/** latest is the mean of the last few seconds, which is steadier than the last one. */
export const latest = (values) => sum(values.slice(-steadySeconds)) / (Math.min(values.length, steadySeconds) || 1);

/** sinceStart drops the seconds before a job first did anything, as far as that leaves a chart. */
export const sinceStart = (rates) => rates.slice(Math.max(0, Math.min(rates.findIndex((rate) => rate.records > 0), rates.length - minSeconds)));

// ceiling is a round number, with a round half, that is no less than n.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return unit * [1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= n && (step * unit) % 2 === 0);
}

const y = (value, top) => +(height * (1 - value / top)).toFixed(2);
const canvas = (kind, width, attributes, ...shapes) => svg(`svg.${kind}`, { viewBox: `0 0 ${Math.max(1, width)} ${height}`, preserveAspectRatio: "none", ...attributes }, shapes);

function area(values, top, kind) {
  const line = values.map((value, i) => `${i},${y(value, top)}`).join(" ");
  return values.length > 1 && svg("g", { class: kind },
    svg("polygon.area", { points: `0,${height} ${line} ${values.length - 1},${height}` }), svg("polyline.line", { points: line }));
}

export const sparkline = (values, kind = "tone-accent") =>
  canvas("spark", values.length - 1, { "aria-hidden": "true" }, area(values, 1.15 * Math.max(1, ...values), kind));

function frame(label, times, series, top, width, shapes) {
  const step = width / times.length;
  const tips = times.map((time, i) => svg("rect.tip", { x: i * step, width: step, height },
    svg("title", [clock(time), ...series.map(({ name, values }) => `${name}: ${count(values[i])}`)].join("\n"))));
  const grid = [0, height / 2, height].map((at) => svg("line.grid", { x2: width, y1: at, y2: at }));
  return h(".chart",
    h(".y", { "aria-hidden": "true" }, [top, top / 2, 0].map((n) => h("span", compact(n)))),
    canvas("plot", width, { role: "img", "aria-label": label }, grid, svg("g", shapes), svg("g", tips)),
    h(".x", { "aria-hidden": "true" }, [times[0], times[times.length >> 1], times.at(-1)].map((time) => h("span", clock(time)))));
}

/** lines draws series, each {name, kind, values}, over one another. */
export function lines(label, times, series) {
  const top = ceiling(Math.max(0, ...series.flatMap(({ values }) => values)));
  return frame(label, times, series, top, times.length - 1, series.map(({ values, kind }) => values.some(Boolean) && area(values, top, kind)));
}

/** stacks draws series on top of one another, with a bar for each time. */
export function stacks(label, times, series) {
  const top = ceiling(Math.max(0, ...times.map((_, i) => sum(series, ({ values }) => values[i]))));
  const base = times.map(() => 0);
  const bar = (value, i) => (value ? `M${i + 0.1},${y(base[i], top)}h.8V${y((base[i] += value), top)}h-.8z` : "");
  return frame(label, times, series, top, times.length, series.map(({ values, kind }) => svg("path.bars", { class: kind, d: values.map(bar).join("") })));
}
