// Signs in, and shows the view that the address names.

import { Api } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { current, href, takeToken } from "./lib/routes.js";
import { session } from "./lib/session.js";
import { button, empty, failure, loading } from "./parts/widgets.js";
import { job } from "./views/job.js";
import { overview } from "./views/overview.js";
import { playground } from "./views/playground.js";
import { shell } from "./views/shell.js";
import { signIn } from "./views/signin.js";

const app = document.getElementById("app");
let leaving = new AbortController();

// leave ends all that the last view was doing, and returns the next one's signal.
function leave() {
  leaving.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return (leaving = new AbortController()).signal;
}

function askForToken(reason) {
  leave();
  document.title = "Sign in · Sluice";
  app.replaceChildren(signIn(reason, (token) => { session.begin(token); show(); }));
  app.querySelector("input").focus();
}

async function show() {
  const api = new Api(leave()), token = takeToken();
  if (token) session.begin(token);
  if (!session.token) return askForToken();
  if (!/^[ -~]+$/.test(session.token)) return session.end("A token holds only plain ASCII characters.");
  if (!app.firstChild) app.append(loading());
  try {
    session.who ??= await api.at("whoami").get();
    if (session.who.role === "ingest") return session.end("An ingest token can only send events. Use a read, deploy or admin token.");
    draw(api, session.isAdmin ? (await api.at("tenants").list()).map(({ name }) => name) : [session.who.tenant]);
  } catch (error) {
    if (api.signal.aborted) return;
    app.replaceChildren(h("main.gate", h(".card", failure(error, "Cannot open the console"), button("Try again", show))));
  }
}

function draw(api, tenants) {
  if (!current()[0] && tenants.length) history.replaceState(null, "", href(tenants[0]));
  const [tenant, section, name, tab] = current();
  const context = { tenant, api: api.at("tenants", tenant) };
  let view;
  if (!tenants.length) view = empty("No tenants yet", "Create one with ", h("code", "sluice tenant"), " or ", h("code", "sluice apply"), ", then reload this page.");
  else if (!tenants.includes(tenant)) view = empty("No such tenant", "This token cannot see it. ", h("a", { href: href() }, "Go to the overview"));
  else if (section === "jobs" && name) view = job(context, name, tab);
  else if (section === "playground") view = playground(context, name);
  else view = overview(context);
  document.title = [name, section === "playground" && "Playground", tenant, "Sluice"].filter(Boolean).join(" · ");
  app.replaceChildren(...shell(tenants, tenant, section, view));
  scrollTo(0, 0);
  (app.querySelector(".tabs [aria-current]") ?? app.querySelector("main")).focus({ preventScroll: true, focusVisible: false });
}

addEventListener("hashchange", show);
addEventListener("signout", (event) => askForToken(event.detail));
show();
