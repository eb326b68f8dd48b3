// Tries rules on an event, without touching any job.

import { h, patch } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { oneLine, pretty } from "../lib/json.js";
import { href } from "../lib/routes.js";
import { session } from "../lib/session.js";
import { editor } from "../parts/editor.js";
import { explanation } from "../parts/explanation.js";
import { button, card, empty, failure, loading, notice } from "../parts/widgets.js";

const example = {
  rules: `schema_version: "2.1"
ruleset:
  name: example
  rules:
    - id: large_amount_abroad
      action: review
      weight: 40
      conditions:
        and:
          - {field: amount, op: gt, value: 2000}
          - {field: country, op: not_in, values: [US, CA]}
    - id: new_account_spree
      action: block
      weight: 60
      conditions:
        sql: "account_age_days < 7 AND amount > 5000"
`,
  event: '{"amount":2500,"country":"BR","account_age_days":3}',
};

// Edits outlive a visit to another view, but not the session.
const drafts = new Map();
let brought;
addEventListener("signout", () => drafts.clear());

/** bringEvent makes the next playground start with an event. */
export function bringEvent(event) { brought = event; }

export function playground({ api, tenant }, job) {
  if (!session.canDeploy) return empty("The playground needs a deploy token", "It compiles rules on the server, which a read token may not do.");
  let path, runs = 0;
  const key = href(tenant, job), result = h(".outcome", { "aria-live": "polite" }, loading()), file = h("code");
  const edited = () => {
    drafts.set(key, { path, rules: rules.text, event: event.text });
    result.classList.add("stale");
  };
  const rules = editor("rules", "Rules", edited), event = editor("event", "Event", edited);
  const picker = h("select", { "aria-label": "Rules to start from", onchange: () => { location.hash = href(tenant, "playground", picker.value); } },
    h("option", { value: "" }, "Start from an example"));

  async function fromJob() {
    const jobApi = api.at("jobs", job), [{ status }, recent] = await Promise.all([jobApi.get(), jobApi.at("decisions").records()]);
    const revision = await jobApi.at("revisions", status.revision || status.latest_revision).get(), path = revision.job.rules;
    const text = await api.fileText(path, revision.files?.[path]), whole = recent.filter((record) => record.event);
    if (text === null) throw new Error(`${path} is too large to edit here.`);
    return { path, rules: text, event: (whole.find((record) => record.matched) ?? whole[0])?.event ?? "{}" };
  }

  async function start() {
    try {
      const draft = drafts.get(key), from = draft ?? (job ? await fromJob() : example);
      [path, rules.text, event.text] = [from.path, from.rules, draft && !brought ? draft.event : pretty(brought ?? from.event)];
      brought = undefined;
      patch(file, path);
      decide();
      const jobs = await api.at("jobs").list();
      picker.replaceChildren(picker.firstChild, ...jobs.map(({ name }) => h("option", { value: name, selected: name === job }, `Start from ${name}`)));
    } catch (error) {
      patch(result, failure(error));
    }
  }

  // A problem starts with FILE:LINE, and its file may be a lookup and not the rules.
  function lineOf(problem) {
    const [, name, line] = problem.match(/^(.*?):(\d+)(?::\d+)?: /) ?? [];
    return line && (path ? name === path : /\.ya?ml$|^[^.]*$/.test(name)) ? +line : 0;
  }

  function refusal(error) {
    if (error instanceof SyntaxError) return failure(error, "The event is not valid JSON");
    if (!error.problems?.length) return failure(error, "Cannot decide");
    return notice("bad", `The rules have ${plural(error.problems.length, "problem")}`, h("ul.problems", error.problems.map((problem) => {
      const line = lineOf(problem);
      return h("li", line ? [button(`Line ${line}`, () => rules.show(line), { class: "small" }), h("span", problem.replace(/^.*?:\d+(:\d+)?: /, ""))] : problem);
    })));
  }

  async function decide() {
    const run = ++runs;
    let shown, lines = [];
    result.classList.add("stale");
    try {
      JSON.parse(event.text);
      shown = explanation(await api.at("playground").post(`${JSON.stringify({ rules: rules.text, path }).slice(0, -1)},"event":${oneLine(event.text)}}`));
    } catch (error) {
      [shown, lines] = [refusal(error), error.problems?.map(lineOf)];
    }
    if (run !== runs) return;
    rules.mark(lines);
    result.classList.remove("stale");
    result.replaceChildren(shown);
  }

  start();
  const onkeydown = (press) => { if (press.key === "Enter" && (press.ctrlKey || press.metaKey)) decide(); };
  return h(".stack", { onkeydown },
    h(".head", h("div", h("h1", "Playground"), h("p.soft", "Try rules on an event. No job changes, and windows start empty.")),
      h(".actions", picker, button("Reset", () => { drafts.delete(key); start(); }), button(["Decide", h("kbd", { "aria-hidden": "true" }, "Ctrl ↵")], decide, { class: "primary" }))),
    h(".halves.playground", card("Rules", file, rules.element), h(".stack", card("Event", "JSON", event.element), card("Decision", null, result))));
}
