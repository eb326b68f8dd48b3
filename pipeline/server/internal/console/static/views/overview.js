// A tenant at a glance: its rates, graph, jobs, streams and quotas.

import { h, patch } from "../lib/dom.js";
import { bytes, compact, count, percent, plural, rate, sum } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/routes.js";
import { latest, sinceStart, sparkline } from "../parts/charts.js";
import { dag } from "../parts/dag.js";
import { rateCharts, total } from "../parts/rates.js";
import { byRank, card, empty, failure, loading, meter, Pager, pill, table, tile, tone } from "../parts/widgets.js";

const pageSize = 15, keptSamples = 60;
const quotas = [
  ["jobs", "Jobs", count], ["rules", "Rules", compact], ["lookup_entries", "Lookup entries", compact],
  ["plugin_memory_bytes", "Plugin memory", bytes], ["buffered_bytes", "Buffered events", bytes],
  ["window_bytes", "Window state", bytes], ["disk_bytes", "Disk", bytes],
];

const trouble = ({ status }) => status.update_error || (status.runtime_status !== "running" && status.last_error);
const counters = (jobs) => jobs.map((job) => job.status.counters);

export function overview({ api, tenant }) {
  let info, jobs, streams, rates = new Map(), last;
  const samples = [], charts = rateCharts();
  const [alert, tiles, graph, list, inputs, usage] = ["", ".tiles", "", "", "", ".quotas"].map((selector) => h(selector));
  const changed = () => { draw(); refresh(); };
  const pager = new Pager(pageSize, changed), streamPager = new Pager(6, draw);
  const search = h("input", { type: "search", placeholder: "Search by name, stream or status", "aria-label": "Search the jobs", oninput: () => { pager.page = 0; changed(); } });
  const body = h(".stack", { hidden: true }, tiles, charts.element,
    card("Flow", "Streams, jobs and sinks", graph), card("Jobs", search, list),
    h(".halves", card("Streams", null, inputs), card("Quotas", null, usage)));
  const waiting = loading();

  // Jobs in trouble come first, since they would be lost among a thousand.
  function found() {
    const words = search.value.toLowerCase().split(/\s+/);
    return jobs.filter((job) => words.every((word) => [job.name, job.status.runtime_status, ...(job.streams ?? [])].join(" ").toLowerCase().includes(word)))
      .sort((a, b) => !trouble(a) - !trouble(b));
  }

  async function load() {
    [info, jobs, streams] = await Promise.all([api.get(), api.at("jobs").list(), api.at("streams").list()]);
    sample();
    // A job may be deleted between the two calls.
    const ratesOf = async ({ name }) => [name, await api.at("jobs", name, "rates").list().catch((error) => (error.status === 404 ? [] : Promise.reject(error)))];
    rates = new Map(await Promise.all((jobs.length <= pageSize ? jobs : pager.slice(found())).map(ratesOf)));
    draw();
  }

  // The server keeps rates by job. For more jobs than a page, the counters' growth stands in for their sum.
  function sample() {
    const now = { time: Date.now(), ...total(counters(jobs)) }, seconds = (now.time - last?.time) / 1000;
    if (seconds < 1) return;
    // Counters fall when a job is deleted or the server restarts.
    const growth = last && total([now, last], (i) => (i ? -1 : 1) / seconds);
    if (growth && Math.min(growth.records, growth.rejected, ...Object.values(growth.decisions)) >= 0) samples.push({ time: now.time, ...growth });
    samples.splice(0, samples.length - keptSamples);
    last = now;
  }

  function throughput() {
    if (jobs.length > pageSize) return samples;
    // The replies may straddle a second, which then only some of them hold.
    const lists = [...rates.values()].filter((list) => list.length);
    return sinceStart([...Map.groupBy(lists.flat(), (rate) => rate.time)].filter(([, each]) => each.length === lists.length).map(([time, each]) => ({ time, ...total(each) })));
  }

  function draw() {
    const shown = found(), all = throughput();
    waiting.remove();
    body.hidden = false;
    patch(tiles, summary(jobs, all.map((rate) => rate.records)));
    charts.element.hidden = !jobs.length;
    charts.draw(all);
    patch(graph, dag(tenant, streams, shown, shown.length === jobs.length));
    patch(list, shown.length ? [jobTable(tenant, pager.slice(shown), rates), pager.controls(shown)]
      : jobs.length ? empty("No job matches", "Try fewer words.") : empty("No jobs yet", "Deploy one with ", h("code", "sluice apply -f FILE"), "."));
    patch(inputs, streams.length ? [streamTable(streamPager.slice(streams)), streamPager.controls(streams)] : empty("No streams", "A job without one only answers inline calls."));
    patch(usage, quotas.map(([key, label, format]) => {
      const used = info.usage[key] ?? 0, limit = info.quotas?.[key], share = limit ? used / limit : 0;
      return [h("span", label), meter([share, share > 0.9 ? "tone-block" : "tone-accent"]), h("span.n", format(used), limit && h("span.soft", ` of ${format(limit)}`))];
    }));
  }

  const refresh = poll(api.signal, 2000, load, (error) => {
    waiting.remove();
    patch(alert, failure(error, info && "These figures are out of date"));
  });
  return h(".stack", h("h1.unseen", `Overview of ${tenant}`), alert, waiting, body);
}

function summary(jobs, perSecond) {
  const states = Map.groupBy(jobs, (job) => job.status.runtime_status), { records, rejected, decisions } = total(counters(jobs));
  const [decided, matched, dropped] = ["decided", "matched", "dropped"].map((name) => sum(counters(jobs), (each) => each[name]));
  const others = [...states].filter(([state]) => state !== "running");
  return [
    tile("Events, over all jobs", perSecond.length || !jobs.length ? rate(latest(perSecond)) : "…", "a second", sparkline(perSecond)),
    tile("Jobs running", count(states.get("running")?.length), `of ${count(jobs.length)}`,
      others.length ? others.map(([state, { length }]) => h("span.pill", { "data-state": state }, `${count(length)} ${state}`)) : jobs.length > 0 && "None stopped or failed"),
    tile("Decisions", compact(decided), `${percent(matched, decided)} matched a rule`,
      meter(...Object.keys(decisions).sort(byRank).map((name) => [decisions[name] / (decided || 1), tone(name)]))),
    tile("Dead letters", compact(rejected), `${percent(rejected, records)} of events`,
      dropped ? h("span.error", `${plural(dropped, "message")} dropped`) : "No message dropped"),
  ];
}

function jobTable(tenant, jobs, rates) {
  return table("jobs", ["Job", "Status", "Expected", "Revision", "Trend", ">Events/s", ">Decided", ">Dead letters"], jobs.map((job) => {
    const { name, status } = job, values = sinceStart(rates.get(name) ?? []).map((rate) => rate.records), error = trouble(job);
    return [
      [h("a.name", { href: href(tenant, "jobs", name) }, name),
        error ? h("small.error.clip", { title: error }, error) : h("small.clip", job.streams?.length ? `from ${job.streams.join(", ")}` : "inline calls only")],
      pill(status.runtime_status), h("span.soft", status.expected_status),
      [status.revision || "none", status.shadow && h("span.tag", `${status.shadow.revision} in shadow`), status.update_error && h("span.tag.bad", `${status.latest_revision} failed`)],
      sparkline(values), rates.has(name) ? rate(latest(values)) : "…", count(status.counters.decided), count(status.counters.rejected),
    ];
  }));
}

const streamTable = (streams) => table("streams", ["Stream", "Status", ">Jobs", ">Messages"], streams.map(({ name, source, format, status }) => [
  [h("b", name), h("small.clip", [source.type, source.topic ?? source.path, format?.type].filter(Boolean).join(" · ")), status.last_error && h("small.error", status.last_error)],
  pill(status.reading ? "reading" : "idle"), count(status.jobs?.length), count(status.messages),
]));
