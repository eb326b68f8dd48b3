// A job's page: its status and controls, above one of its tabs.

import { h, patch } from "../lib/dom.js";
import { clock, compact, date, plural } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/routes.js";
import { session } from "../lib/session.js";
import { act, confirm } from "../parts/dialogs.js";
import { button, failure, loading, notice, pill } from "../parts/widgets.js";
import { activity } from "./activity.js";
import { logs } from "./logs.js";
import { deadLetters, decisions } from "./records.js";
import { revisions } from "./revisions.js";

// A tab takes the page's context and returns {element, load}. load gets the job at each refresh.
const tabs = [
  ["", "Activity", activity], ["decisions", "Decisions", decisions], ["dead-letters", "Dead letters", deadLetters],
  ["revisions", "Revisions", revisions], ["logs", "Logs", logs],
];

// The job last seen fills the heading at once, so that a change of tab does not blink.
let seen = {};

export function job({ api, tenant }, name, tabName) {
  const jobApi = api.at("jobs", name), chosen = tabs.find(([path]) => path === tabName) ?? tabs[0];
  const [head, notes, alert, letters] = [".head", ".stack", "", "span.tag"].map((selector) => h(selector));
  const change = async (call, done) => {
    await act(call, done);
    refresh();
  };
  const tab = chosen[2]({ api, jobApi, tenant, name, change }), waiting = loading();
  tab.element.hidden = true;

  function controls({ expected_status: expected }) {
    const send = (verb, done) => change(jobApi.at(verb).post(), `${done} ${name}.`);
    const stop = async () => (await confirm(`Stop ${name}?`, "It keeps its position. It will miss what comes on a memory stream.", "Stop")) && send("stop", "Stopping");
    return h(".actions", h("a.button", { href: href(tenant, "playground", name) }, "Open in playground"),
      button("Restart", () => send("restart", "Restarting"), { disabled: expected !== "running" }),
      expected === "running" ? button("Stop", stop) : button("Start", () => send("start", "Starting"), { class: "primary" }));
  }

  function draw({ status, rules }) {
    const facts = [`Expected ${status.expected_status}`, status.revision ? `revision ${status.revision}` : "no revision in force", rules,
      status.since && `since ${date(status.since)}`, status.restarts > 0 && plural(status.restarts, "restart")];
    patch(head, h("div", h(".title", h("a.soft", { href: href(tenant) }, "Jobs"), h("span.soft", "/"), h("h1", name), pill(status.runtime_status)),
      h("p.soft", facts.filter(Boolean).join(" · "))), session.canDeploy && controls(status));
    patch(letters, status.counters.rejected > 0 && compact(status.counters.rejected));
    patch(notes,
      status.last_error && notice(status.runtime_status === "failed" ? "bad" : "plain", `Last error${status.last_error_at ? `, ${date(status.last_error_at)}` : ""}`,
        status.last_error, status.retry_at && h("p", `The job starts again at ${clock(status.retry_at)}.`)),
      status.update_error && notice("bad", `Revision ${status.latest_revision} is not in force`, status.update_error),
      status.warnings?.length > 0 && chosen === tabs[0] && notice("warn", plural(status.warnings.length, "warning"), h("ul", status.warnings.map((text) => h("li", text)))));
  }

  async function load() {
    seen = { path: jobApi.path, info: await jobApi.get() };
    draw(seen.info);
    await tab.load(seen.info);
    tab.element.hidden = false;
  }

  if (seen.path === jobApi.path) draw(seen.info);
  else patch(head, h(".title", h("a.soft", { href: href(tenant) }, "Jobs"), h("span.soft", "/"), h("h1", name)));
  const refresh = poll(api.signal, 1000, load, (error) => {
    waiting.remove();
    patch(alert, failure(error, tab.element.hidden ? "Cannot load the job" : "These figures are out of date"));
  });
  return h(".stack", head,
    h("nav.tabs", { "aria-label": "Parts of the job" }, tabs.map((each) =>
      h("a", { href: href(tenant, "jobs", name, each[0]), "aria-current": each === chosen && "page" }, each[1], each[2] === deadLetters && letters))),
    alert, notes, waiting, tab.element);
}
