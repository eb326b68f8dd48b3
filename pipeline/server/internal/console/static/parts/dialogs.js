// What appears over a view: panels, questions and brief messages.

import { h } from "../lib/dom.js";
import { button } from "./widgets.js";

function open(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("mousedown", (event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

/** drawer opens a panel at the side. */
export function drawer(title, ...body) {
  const dialog = h("dialog.drawer", { "aria-label": title },
    h(".sheet", h("header", h("h2", title), button("Close", () => dialog.close())), body));
  open(dialog);
}

/** confirm asks a question, and resolves to whether the reader chose the verb. */
export function confirm(question, detail, verb) {
  const dialog = h("dialog.question", { "aria-label": question }, h(".sheet", h("h2", question), h("p", detail),
    h(".actions", button("Cancel", () => dialog.close()), button(verb, () => dialog.close("yes"), { class: "primary" }))));
  open(dialog);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

function toast(text, failed) {
  const message = h(".toast", { class: failed && "bad", onclick: () => message.remove() }, text);
  document.getElementById("toasts").append(message);
  setTimeout(() => message.remove(), failed ? 15000 : 4000);
}

/** act waits for a change, and says how it went. */
export async function act(change, done) {
  try {
    await change;
    toast(done);
  } catch (error) {
    if (error.name !== "AbortError") toast(error.message, true);
  }
}
