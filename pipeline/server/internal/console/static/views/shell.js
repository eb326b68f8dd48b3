// The frame around every view.

import { h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import { session } from "../lib/session.js";
import { button } from "../parts/widgets.js";

export function shell(tenants, tenant, section, view) {
  const main = h("main", { tabindex: -1 }, view), playing = section === "playground";
  const link = (label, to, here) => h("a", { href: to, "aria-current": here && "page" }, label);
  const switcher = session.isAdmin
    ? h("select", { id: "tenant", "aria-label": "Tenant", onchange: (event) => { location.hash = href(event.target.value, playing && section); } },
      !tenants.includes(tenant) && h("option", { selected: true, disabled: true }, "Choose a tenant"),
      tenants.map((name) => h("option", { value: name, selected: name === tenant }, name)))
    : h("b", tenants[0]);
  const signOut = () => {
    history.replaceState(null, "", location.pathname);
    session.end();
  };
  return [
    button("Skip to the content", () => main.focus(), { class: "skip" }),
    h("header.top", h(".bar",
      h("a.brand", { href: href(tenant) }, h("img", { src: "logo.svg", alt: "" }), "Sluice"),
      tenants.length > 0 && [switcher, h("nav", { "aria-label": "Views" },
        link("Overview", href(tenant), !playing), session.canDeploy && link("Playground", href(tenant, "playground"), playing))],
      h(".who", h("span", { title: session.who.name }, `${session.who.role} token`), button("Sign out", signOut)))),
    main,
  ];
}
