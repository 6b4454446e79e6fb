// Building pages. Names come from files and messages, so nothing here ever parses HTML.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((each) => each !== false && each != null));
  return node;
}

export const el = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

const HANDLERS = ["onclick", "onchange", "oninput"];

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
    old.replaceWith(fresh);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    for (const name of HANDLERS) old[name] = fresh[name];
    show(old, [...fresh.childNodes]);
  }
}

/** Changes only what differs, so that an update takes away neither focus nor a tap under way.
 * A node is never reused under another `data-key`, so a tap cannot land on a newcomer. */
export function show(parent, ...children) {
  const old = [...parent.childNodes];
  const fresh = [...filled(new DocumentFragment(), {}, children).childNodes];
  fresh.forEach((node, at) => (old[at] ? patch(old[at], node) : parent.append(node)));
  for (const node of old.slice(fresh.length)) node.remove();
}
