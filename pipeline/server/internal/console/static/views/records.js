// A job's recent decisions and dead letters.

import { h, patch } from "../lib/dom.js";
import { clock, date } from "../lib/format.js";
import { pretty } from "../lib/json.js";
import { href } from "../lib/routes.js";
import { session } from "../lib/session.js";
import { act, confirm, drawer } from "../parts/dialogs.js";
import { explanation } from "../parts/explanation.js";
import { badge, button, byRank, card, empty, failure, loading, notice, Pager, table } from "../parts/widgets.js";
import { bringEvent } from "./playground.js";

const pageSize = 15;
const excerpt = (record) => h("code.clip.soft", (record.event ?? record.text ?? "").slice(0, 200));
const time = (record) => h("span.soft", { title: date(record.time) }, clock(record.time));

// caveats gives a word and the entries for each list that says what the rules could not test.
const caveats = (record) => [["Failed", record.failed_rules], ["Late", record.late_rules], ["Mismatched", record.mismatched_fields]]
  .filter(([, names]) => names).map(([word, names]) => [word, names.join(", ")]);

// inUse says that the reader is about to pick a row, which must then not change.
const inUse = (element) => document.querySelector("dialog") || element.querySelector("tbody button:hover, tbody :focus-visible");

export function decisions(context) {
  let records = [], only = null, paused = false, loaded = false;
  const element = h("div"), pager = new Pager(pageSize, draw);

  function draw() {
    const shown = records.filter((record) => only === null || record.decision === only);
    const names = [...new Set([...records.map((record) => record.decision), only])].filter(Boolean).sort(byRank);
    const filter = (name) => button(name ?? "All", () => { only = name; draw(); }, { "aria-pressed": String(only === name) });
    patch(element, card("Recent decisions",
      h(".actions", h(".choices", { role: "group", "aria-label": "Filter by decision" }, [null, ...names].map(filter)), button(paused ? "Resume" : "Pause", () => { paused = !paused; draw(); })),
      shown.length ? table("records", ["Time", "Decision", "Winning rule", ">Score", "Event", ""], pager.slice(shown).map((record) => [
        time(record),
        [badge(record.decision ?? "DUPLICATE"), record.candidate && h("span.tag", { title: "The shadow revision's decision" }, `shadow: ${record.candidate}`),
          record.timer && h("span.tag", { title: "This event opened a wait that has run out" }, "timer"),
          caveats(record).map(([word, names]) => h("span.tag", { title: names }, word.toLowerCase()))],
        record.winning_rule_id ? h("code.clip", record.winning_rule_id) : h("span.soft", "none"), record.score, excerpt(record),
        !record.timer && button("Why", () => why(context, record), { class: "small" }),
      ])) : empty("No decisions yet", "They appear here as events arrive."),
      pager.controls(shown),
      h("p.foot", "This is a sample, in which rare decisions are not crowded out by common ones.")));
  }

  return {
    element,
    async load() {
      if (paused) return;
      const fresh = await context.jobApi.at("decisions").records();
      if (loaded && (paused || pager.page > 0 || inUse(element))) return;
      [records, loaded] = [fresh, true];
      draw();
    },
  };
}

function eventPart({ tenant, name }, { event, text }) {
  return h("div", h("header", h("h3", event ? "Event" : "Start of the record"),
    event && session.canDeploy && h("a", { href: href(tenant, "playground", name), onclick: () => bringEvent(event) }, "Try it in the playground")),
  h("pre.event", event ? pretty(event) : text));
}

const facts = (record, ...more) => h("dl", [["When", date(record.time)], ["From", record.origin], ["Revision", record.revision], ...more]
  .filter(([, value]) => value).map(([term, value]) => [h("dt", term), h("dd", value)]));

async function why(context, record) {
  const tree = h(".stack", loading());
  drawer("Why this decision",
    facts(record, ["Decision", record.decision && badge(record.decision)], ["In shadow", record.candidate && badge(record.candidate)],
      ["Matched", record.matched_rules?.join(", ") || "no rule"], ["Values", record.values && h("code", record.values)], ...caveats(record)),
    tree, eventPart(context, record));
  if (!record.event) return patch(tree, notice("plain", "The conditions cannot be shown", "The event was too long to keep whole."));
  try {
    const x = await context.jobApi.at("explain").post(record.event);
    const differs = x.decision !== record.decision || (x.winning_rule_id ?? "") !== (record.winning_rule_id ?? "");
    patch(tree, notice(differs ? "warn" : "plain", differs && "The event is decided in another way now",
      "Below, the event is decided again by the revision in force. Windows are shown as they are now, not as they were then."), explanation(x));
  } catch (error) {
    patch(tree, failure(error, "Cannot explain the event"));
  }
}

export function deadLetters(context) {
  let records = [];
  const element = h("div"), pager = new Pager(pageSize, draw), log = context.jobApi.at("dead-letters", "log");

  async function download() {
    const url = URL.createObjectURL(await (await log.send("GET")).blob());
    h("a", { href: url, download: `${context.name}-dead-letters.ndjson` }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60000);
  }
  const clear = async () => (await confirm("Clear the kept dead letters?", "The server deletes its copy for good. Download it first if you may need it.", "Clear"))
    && context.change(log.send("DELETE"), "The kept dead letters are cleared.");
  const inspect = (record) => drawer("Dead letter", notice("bad", record.error?.code, record.error?.reason), facts(record, ["Field", record.error?.field]), eventPart(context, record));

  function draw() {
    patch(element, card("Latest dead letters",
      h(".actions", session.canDeploy && button("Clear", clear), button("Download all", () => act(download(), "Downloaded."))),
      records.length ? table("records.letters", ["Time", "Cause", "Reason", "Record", ""], pager.slice(records).map((record) => [
        time(record), h("span.tag.bad", record.error?.code), h("span.clip", record.error?.reason), excerpt(record), button("View", () => inspect(record), { class: "small" }),
      ])) : empty("No dead letters", "Since the server started, no record has been unreadable or undecidable."),
      pager.controls(records),
      h("p.foot", "The download holds every dead letter that the server has kept. It keeps none for a job that has a sink for them.")));
  }

  return {
    element,
    async load() {
      const fresh = await context.jobApi.at("dead-letters").records();
      if (records.length && (pager.page > 0 || inUse(element))) return;
      records = fresh;
      draw();
    },
  };
}
