// A job's revisions, how they differ, and the way back to one.

import { diff, fold } from "../lib/diff.js";
import { h, patch } from "../lib/dom.js";
import { count, date, plural } from "../lib/format.js";
import { session } from "../lib/session.js";
import { confirm } from "../parts/dialogs.js";
import { button, card, empty, failure, loading, notice, Pager, pill } from "../parts/widgets.js";

const maxLines = 2000;

export function revisions({ api, jobApi, change }) {
  // chosen and base are revisions' numbers. Until the reader picks, they are the latest and the one before it.
  let all = [], inForce, chosen, base, compared;
  const list = h("div"), head = h(".stack"), changes = h(".stack"), pager = new Pager(10, draw);
  const find = (number) => all.find((revision) => revision.number === number);

  async function compare(before, after) {
    const pair = (compared = `${before?.number} ${after.number}`);
    patch(changes, loading());
    const parts = await differences(api, before, after).catch((error) => [failure(error), button("Try again", () => compare(before, after))]);
    if (compared === pair) patch(changes, parts);
  }

  function draw() {
    const after = find(chosen) ?? all[0], before = find(base) ?? all.find(({ number }) => number < after.number);
    patch(list, h("ul.revisions", pager.slice(all).map(({ number, state, created, by, note }) => h("li",
      button([h("b", `Revision ${number}`), pill(state), h("small", [date(created), by].filter(Boolean).join(" · ")), note && h("small", note)],
        () => { [chosen, base] = [number]; draw(); }, { "aria-pressed": String(number === after.number) })))), pager.controls(all));

    const verb = after.state === "shadow" ? "Promote" : "Roll back to";
    const restore = async () => {
      if (!await confirm(`${verb} revision ${after.number}?`, `A copy of it, with its files, becomes the next revision. If that fails to start, revision ${inForce} keeps running.`, verb.replace(" to", ""))) return;
      chosen = base = undefined;
      change(jobApi.at("rollback").post(JSON.stringify({ revision: after.number })), `Putting revision ${after.number} in force.`);
    };
    const others = all.filter((revision) => revision !== after);
    patch(head, h("header", h("h2", `Revision ${after.number}`), h(".actions",
      others.length > 0 && h("select", { "aria-label": "Revision to compare with", "data-key": `${after.number} ${all[0].number}`, onchange: (event) => { base = +event.target.value; draw(); } },
        !before && h("option", { value: 0, selected: true }, "Compared with nothing"),
        others.map(({ number }) => h("option", { value: number, selected: number === before?.number }, `Compared with revision ${number}`))),
      session.canDeploy && after.number !== inForce && button(`${verb} revision ${after.number}`, restore, { class: "primary" }))),
    after.error && notice("bad", "This revision failed", after.error));
    if (compared !== `${before?.number} ${after.number}`) compare(before, after);
  }

  return {
    element: h(".split", card("History", null, list), h("section.card.stack", head, changes)),
    async load({ status }) {
      [all, inForce] = [await jobApi.at("revisions").list(), status.revision];
      if (all.length) draw();
    },
  };
}

async function differences(api, before, after) {
  const [old, now] = [before, after].map((revision) => new Map(Object.entries(revision?.files ?? {})));
  // A rule file under a new name is still best read against the old one.
  const renamed = before && !now.has(before.job.rules) && !old.has(after.job.rules);
  const oldName = (name) => (renamed && name === after.job.rules ? before.job.rules : name);
  const names = [...new Set([...old.keys(), ...now.keys()])].filter((name) => !renamed || name !== before.job.rules).sort();
  const same = names.filter((name) => old.get(oldName(name)) === now.get(name));
  const [a, b] = [before, after].map((revision) => (revision ? JSON.stringify(revision.job, null, 2) : ""));
  const parts = await Promise.all(names.filter((name) => !same.includes(name)).map(async (name) => {
    const sides = [[oldName(name), old.get(oldName(name))], [name, now.get(name)]];
    const title = oldName(name) === name ? name : `${oldName(name)} → ${name}`;
    const texts = await Promise.all(sides.map(([name, hash]) => (hash ? api.fileText(name, hash) : "")));
    if (!texts.includes(null)) return fileDiff(title, ...texts);
    const hashes = sides.map(([, hash]) => hash?.slice(0, 12) ?? "none").join(" → ");
    return h(".diff", h("header", h("code", title)), h("p.soft", `Binary, or too large to compare. SHA-256: ${hashes}`));
  }));
  if (a === b) same.unshift("the definition");
  else parts.push(fileDiff("Definition", a, b));
  return parts.length ? [parts, same.length > 0 && h("p.foot", `Unchanged: ${same.join(", ")}.`)] : empty("No difference", "The two have the same definition and files.");
}

function fileDiff(name, before, after) {
  const lines = diff(before, after), folded = fold(lines), tally = (sign) => count(lines.filter((line) => line.sign === sign).length);
  const row = ({ skipped, sign, text, a, b }) => (skipped
    ? h("tr.skipped", h("td", { colspan: 4 }, plural(skipped, "unchanged line")))
    : h("tr", { class: { "+": "added", "-": "removed" }[sign] }, h("td.at", a), h("td.at", b), h("td.sign", sign), h("td", text)));
  return h(".diff", h("header", h("code", name), h("span", h("ins", `+${tally("+")}`), " ", h("del", `−${tally("-")}`))),
    h("table", { "aria-label": `Changes to ${name}` }, h("tbody", folded.slice(0, maxLines).map(row))),
    folded.length > maxLines && h("p.soft", `The first ${count(maxLines)} lines are shown.`));
}
