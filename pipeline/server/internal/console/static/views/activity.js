// What a job is doing: its rates, matches, shadow revision, inputs, sinks and windows.

import { h, patch } from "../lib/dom.js";
import { bytes, compact, count, date, duration, percent, plural, rate } from "../lib/format.js";
import { session } from "../lib/session.js";
import { latest, lines, sinceStart, sparkline, stacks } from "../parts/charts.js";
import { confirm } from "../parts/dialogs.js";
import { badge, button, byRank, card, empty, meter, Pager, pill, table, tile, tone } from "../parts/widgets.js";

export function activity(context) {
  let job, rates;
  const element = h(".stack"), muted = new Set(), pager = new Pager(10, draw);

  function charts(counters) {
    if (rates.length < 2) return card("Rates", null, empty("No rates yet", "They appear once the job has run for two seconds."));
    const times = rates.map((rate) => rate.time), totals = new Map(Object.entries(counters.decisions ?? {}));
    const flow = [["Events", "tone-accent", "records"], ["Dead letters", "tone-block", "rejected"]]
      .map(([name, kind, key]) => ({ name, kind, values: rates.map((rate) => rate[key]) }));
    const seconds = rates.map((rate) => new Map(Object.entries(rate.decisions ?? {})));
    const mix = [...new Set([totals, ...seconds].flatMap((counts) => [...counts.keys()]))].sort(byRank).map((name) => ({ name, kind: tone(name), values: seconds.map((second) => second.get(name) ?? 0) }));
    const toggle = (name) => () => { muted.delete(name) || muted.add(name); draw(); };
    return h(".halves",
      card("Events a second", null, lines("Events and dead letters a second", times, flow),
        h(".legend", flow.map(({ name, kind, values }) => h("span.key", { class: kind }, name, h("b", rate(latest(values))))))),
      card("Decisions a second", "Click a decision to hide it", stacks("Decisions a second", times, mix.filter(({ name }) => !muted.has(name))),
        h(".legend", mix.map(({ name, kind }) => button([h("span.clip", name), totals.has(name) && h("b", percent(totals.get(name), counters.decided))], toggle(name),
          { class: `key ${kind}`, "aria-pressed": String(!muted.has(name)) })))));
  }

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
    patch(element,
      h(".tiles",
        tile("Events", rate(latest(perSecond)), "a second", sparkline(perSecond)),
        tile("Decided", compact(c.decided), `of ${compact(c.records)}`, `${count(c.inline)} inline · ${plural(c.duplicates, "duplicate")}`),
        tile("Matched a rule", percent(c.matched, c.decided), null, plural(c.matched, "event")),
        tile("Dead letters", compact(c.rejected), percent(c.rejected, c.records), [h("span", { class: c.dropped > 0 && "error" }, `${count(c.dropped)} dropped`), `· ${count(c.skipped)} skipped`])),
      charts(c),
      h("div", shadow && shadowCard(context, shadow, job.status.revision)),
      h(".halves", matches(c), h(".stack", inputCard(inputs), sinkCard(job.sinks))),
      windows?.length > 0 && windowCard(windows));
  }

  return {
    element,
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
    ? table("sinks", ["Sink", "Takes"], sinks.map(({ type, connection, topic, path, only, keep, dead_letters: dead }) => [
      [h("b", topic ?? path ?? connection), h("small", [type, connection, keep && `keeps ${keep.join(", ")}`].filter(Boolean).join(" · "))],
      dead ? "Dead letters" : only ? h(".badges", only.map((name) => badge(name.toUpperCase()))) : "Every decision"]))
    : h("p.soft", "The job has no sink."));
}

const windowCard = (windows) => card("Windows", null, table("windows", ["Rule", "Function", "For each", "Span", "History", ">Entities", ">Memory"], windows.map((w) => [
  h("code", w.rule), w.function, h("code", w.entity?.join(", ")), duration(w.seconds),
  w.warming_seconds > 0 ? h("span.pill", { "data-state": "warming", title: "Until then it may count too little." }, `full in ${duration(w.warming_seconds)}`) : pill("full"),
  count(w.entities), bytes(w.bytes),
])));
