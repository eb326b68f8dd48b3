// What a job is doing: its rates, matches, shadow revision, inputs, sinks and windows.

import { h, patch } from "../lib/dom.js";
import { bytes, compact, count, date, duration, percent, plural, rate } from "../lib/format.js";
import { withRoutes } from "../lib/graph.js";
import { session } from "../lib/session.js";
import { latest, sinceStart, sparkline } from "../parts/charts.js";
import { confirm } from "../parts/dialogs.js";
import { rateCharts } from "../parts/rates.js";
import { badge, button, card, empty, meter, Pager, pill, table, tile } from "../parts/widgets.js";

export function activity(context) {
  let job, rates;
  const tiles = h(".tiles"), charts = rateCharts(), details = h(".stack"), pager = new Pager(10, draw);

  function matches({ rule_matches: byRule = {}, decided }) {
    const rules = Object.entries(byRule).sort(([, a], [, b]) => b - a);
    return card("Matches per rule", "Since the server started", rules.length ? [
      table("matches", ["Rule", "", ">Matches", ">Of decided"], pager.slice(rules).map(([id, n]) =>
        [h("code.clip", { title: id }, id), meter([n / (rules[0][1] || 1), "tone-accent"]), count(n), h("span.soft", percent(n, decided))])),
      pager.controls(rules),
    ] : empty("No rule has matched yet"));
  }

  function draw() {
    const { counters: c, shadow, inputs, windows } = job.status, perSecond = rates.map((rate) => rate.records);
    patch(tiles,
      tile("Events", rate(latest(perSecond)), "a second", sparkline(perSecond)),
      tile("Decided", compact(c.decided), "since the server started", `${count(c.inline)} inline · ${plural(c.duplicates, "duplicate")}`),
      tile("Matched a rule", percent(c.matched, c.decided), null, plural(c.matched, "event") + (c.timers || c.open_waits ? ` · ${plural(c.timers ?? 0, "timer")} · ${plural(c.open_waits ?? 0, "open wait")}` : "")),
      tile("Dead letters", compact(c.rejected), percent(c.rejected, c.records), [h("span", { class: c.dropped > 0 && "error" }, `${count(c.dropped)} dropped`), `· ${count(c.skipped)} skipped`]));
    charts.draw(rates);
    patch(details,
      h("div", shadow && shadowCard(context, shadow, job.status.revision)),
      h(".halves", matches(c), h(".stack", inputCard(inputs), sinkCard(job.sinks))),
      windows?.length > 0 && windowCard(windows));
  }

  return {
    element: h(".stack", tiles, charts.element, details),
    async load(info) {
      [job, rates] = [info, sinceStart(await context.jobApi.at("rates").list())];
      draw();
    },
  };
}

function shadowCard({ jobApi, change }, { revision, compared, disagreements, changes = [] }, inForce) {
  const promote = async () => (await confirm(`Promote revision ${revision}?`, `A copy of it replaces revision ${inForce}, and its decisions go to the sinks.`, "Promote"))
    && change(jobApi.at("rollback").post(JSON.stringify({ revision })), `Promoting revision ${revision}.`);
  const end = () => change(jobApi.at("shadow").send("DELETE"), "The shadow run has ended.");
  return card(`Revision ${revision} in shadow`, session.canDeploy && h(".actions", button("End shadow", end), button("Promote", promote, { class: "primary" })),
    h(".halves.shadow",
      h("div", h("p.figure", percent(disagreements, compared), h("span", "disagree")),
        h("p.soft", `It decides ${count(disagreements)} of ${plural(compared, "event")} in another way than revision ${inForce}. Its decisions go to no sink.`)),
      changes.length > 0 && table("changes", ["In force", "In shadow", ">Events"], changes.map(({ from, to, count: n }) => [badge(from), badge(to), count(n)]))));
}

function inputCard(inputs = []) {
  const gap = ({ from, to, messages, reason }) => h("small.gap",
    `Gap${from ? ` from ${date(from)}` : ""} ${to ? `to ${date(to)}` : "and still open"}: ${reason}`, messages > 0 && ` (${plural(messages, "message")})`);
  const offsets = (position = {}) => Object.entries(position).map(([partition, offset], _, all) => (all.length > 1 ? `${partition}: ` : "") + count(offset)).join(", ");
  return card("Inputs", null, inputs.length
    ? table("inputs", ["Stream", "State", ">Next offset", ">Buffered"], inputs.map(({ stream, state, position, buffered_bytes: buffered, gaps }) =>
      [[h("b", stream), gaps?.map(gap)], pill(state), h("span.clip", { title: offsets(position) }, offsets(position) || "–"), bytes(buffered)]))
    : h("p.soft", "The job reads no stream."));
}

function sinkCard(sinks = []) {
  return card("Sinks", null, sinks.length
    ? table("sinks", ["Sink", "Takes"], withRoutes(sinks).map(({ type, connection, topic, path, only, keep, key, route, dead_letters: dead }) => [
      [h("b", topic ?? path ?? connection), h("small", [type, connection, keep && `keeps ${keep.join(", ")}`, key && `keyed by ${key}`].filter(Boolean).join(" · "))],
      dead ? "Dead letters" : only ? h(".badges", only.map((name) => badge(name.toUpperCase()))) : route ? "Every other decision" : "Every decision"]))
    : h("p.soft", "The job has no sink."));
}

const windowCard = (windows) => card("Windows", null, table("windows", ["Rule", "Function", "For each", "Span", "History", ">Entities", ">Memory"], windows.map((w) => [
  h("code", w.rule), w.function, h("code", w.entity?.join(", ")), duration(w.seconds),
  w.warming_seconds > 0 ? h("span.pill", { "data-state": "warming", title: "Until then it may count too little." }, `full in ${duration(w.warming_seconds)}`) : pill("full"),
  count(w.entities), bytes(w.bytes),
])));
