// Shows why an event got its decision: the verdict, and each rule's tree of conditions.

import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { badge, notice } from "./widgets.js";

const maxRules = 200;
const marks = { true: "✓", false: "✕", unknown: "?", failed: "!" };
const mark = (result) => h("span.mark", { "data-result": result, role: "img", "aria-label": result, title: result }, marks[result]);

function seen({ name, type, value, problem, origin }) {
  const shown = { text: JSON.stringify(value), null: "null or missing", bytes: type, unknown: type }[type] ?? (value || `an ${type}`);
  return h("span.seen", `${name} is `, h("b", shown), (problem || origin) && ` (${problem || origin})`);
}

const place = (file, line) => h("span.soft.push", file ? `${file}:${line}` : `line ${line}`);

function namedValue(value) {
  return h("details.rule", { "data-key": `value ${value.name}` },
    h("summary", seen(value), value.output && h("span.tag", "output"), place(value.file, value.line)),
    h("ul.tree", h("li", h(".test", h("div", h("code", value.definition), (value.from ?? []).map(seen))))));
}

function condition({ text, result, failure, values = [], terms, element }) {
  return h("li",
    h(".test", mark(result), h("div",
      element !== undefined && h("span.soft", `[${element}] `), h("code", { class: terms && "joint" }, text), values.map(seen),
      failure && !values.some(({ problem }) => problem === failure) && h("span.seen", failure))),
    terms && h("ul", terms.map(condition)));
}

function rule({ id, file, line, label, shadow, matched, settled, lost, condition: root }, winner, open) {
  return h("details.rule", { open, "data-key": `${matched} ${id}` },
    h("summary", mark(settled ? String(matched) : root.result), h("b", id), id === winner && h("span.tag.won", "wins"),
      shadow && h("span.tag", "shadow"), place(file, line), badge(label)),
    lost && h("p.soft", `Does not win: ${lost}.`),
    settled && h("p.soft", "A call failed, so its on_error setting settled this rule."),
    h("ul.tree", condition(root)));
}

function verdict({ decision, why, score, score_steps: steps, risk_band: band, why_band: whyBand }) {
  const adds = (steps ?? []).map(({ rule, weight, capped }) => `${weight} from ${rule}${capped ? " (capped)" : ""}`).join(", ");
  return h(".verdict", h(".headline", badge(decision), h("p", why)),
    h("dl", h("dt", "Score"), h("dd", h("b", score), adds && h("span.soft", adds)), h("dt", "Risk"), h("dd", h("b", band), h("span.soft", whyBand))));
}

/** explanation draws a reply of the explain or the playground route. */
export function explanation(x) {
  const matched = x.rules.filter((rule) => rule.matched), others = x.rules.filter((rule) => !rule.matched);
  const list = (title, rules, open) => rules.length > 0 && h("div", h("h3", title),
    rules.slice(0, maxRules).map((each) => rule(each, x.winning_rule_id, open)),
    rules.length > maxRules && h("p.foot", `The first ${count(maxRules)} are shown.`));
  return h(".explanation",
    x.rejected ? notice("bad", `Rejected: ${x.rejected.code}`, x.rejected.field && `${x.rejected.field}: `, x.rejected.reason) : verdict(x),
    x.mismatches && notice("warn", "Fields that could not be read", h("ul", x.mismatches.map(({ field, reason }) => h("li", `${field}: ${reason}`)))),
    x.failed_rules && notice("warn", "Rules that failed", x.failed_rules.join(", ")),
    x.late_rules && notice("warn", "Rules whose windows' history is gone", x.late_rules.join(", ")),
    x.window_notes && notice("warn", "Notes on windows", x.window_notes.join(", ").replaceAll("_", " ")),
    list(`${plural(matched.length, "rule")} matched`, matched, true),
    x.values && h("div", h("h3", plural(x.values.length, "value")), x.values.slice(0, maxRules).map(namedValue)),
    list(`${plural(others.length, "rule")} did not match`, others, !matched.length && others.length <= 3));
}
