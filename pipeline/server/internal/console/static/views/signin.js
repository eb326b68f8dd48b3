// Asks for a token.

import { h } from "../lib/dom.js";
import { notice } from "../parts/widgets.js";

export function signIn(reason, submit) {
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(token.value.trim());
  };
  return h("main.gate", h("form.card", { onsubmit },
    h("img", { src: "logo.svg", alt: "" }),
    h("h1", "Sign in to Sluice"),
    h("p.soft", "Use the admin's token, or a tenant's read or deploy token. It is kept until you close this tab."),
    reason && h("div", { role: "alert" }, notice("bad", "Not signed in", reason)),
    h("label", { for: "token" }, "Token"), token,
    h("button.primary", "Sign in")));
}
