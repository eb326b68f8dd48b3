// Builds and updates elements. A string only ever becomes text or an attribute's value.

const handlers = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onscroll"];

const nodes = (children) => children.flat(Infinity)
  .filter((child) => child || child === 0)
  .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

function fill(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (name === "class") classes.push(value || "");
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" ").trim());
  for (const child of nodes(children)) element.append(child);
  return element;
}

/** h("p.note", {title}, ...children) makes an element. The attributes may be left out, and so may "div". */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, children);
}

/** svg is h for the elements of a drawing. */
export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/**
 * patch gives parent these children, but keeps the nodes that it has where it can, so
 * that focus, scrolling, selections and open details outlive a refresh.
 */
export function patch(parent, ...children) {
  const old = [...parent.childNodes], wanted = nodes(children);
  wanted.forEach((node, i) => (old[i] ? morph(old[i], node) : parent.append(node)));
  for (const node of old.slice(wanted.length)) node.remove();
}

function morph(old, node) {
  if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) return old.replaceWith(node);
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of handlers) old[name] = node[name];
  patch(old, [...node.childNodes]);
}
