// Making elements, and updating the page in place. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "path", "line"]);

/**
 * Creates an element. Give a row a `data-key`, so that `show` can recognise it when rows move.
 * @param {string} tag The tag's name, with any classes after dots, as in `td.number`.
 * @param {Record<string, string | number | boolean>} attributes
 * @param {...(Child | Child[])} children
 * @returns {Element}
 */
export function h(tag, attributes = {}, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  const element = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length > 0) element.setAttribute("class", classes.join(" "));
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false) set(element, key, value === true ? "" : String(value));
  }
  element.append(...present(children.flat()));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return children.filter((child) => child !== null && child !== false);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 */
function set(element, name, value) {
  // The content security policy allows the style property, and not the attribute.
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/**
 * Makes the children of `parent` match `children`. It reuses existing nodes where it can, so that
 * focus, selected text and a click in progress survive each refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, children) {
  const unused = [...parent.childNodes];
  const nodes = present(children).map((child) => {
    const wanted = typeof child === "string" ? new Text(child) : child;
    const kind = identity(wanted);
    const place = unused.findIndex((node) => identity(node) === kind);
    const [kept] = place < 0 ? [] : unused.splice(place, 1);
    if (kept) update(kept, wanted);
    return kept ?? wanted;
  });
  for (const node of unused) node.remove();
  nodes.forEach((node, place) => {
    const there = parent.childNodes[place] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  });
}

/**
 * @param {Node} node
 * @param {Node} wanted
 */
function update(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) set(node, name, value);
  }
  show(node, [...wanted.childNodes]);
}

/**
 * Finds an element of index.html, and checks its type.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * A button. When it is clicked, main.js calls `ACTIONS[action](value)`.
 * @param {string} label
 * @param {string} action
 * @param {string | number} value
 * @param {Record<string, string | boolean>} attributes
 */
export function button(label, action, value = "", attributes = {}) {
  const data = { "data-action": action, "data-value": value };
  return h("button", { type: "button", ...data, ...attributes }, label);
}

/**
 * A row of buttons, of which the one for `chosen` is shown as pressed.
 * @param {string} action
 * @param {[label: string, value: string | number][]} options
 * @param {string | number} chosen
 */
export function tabs(action, options, chosen) {
  const buttons = options.map(([label, value]) =>
    button(label, action, value, { "aria-pressed": String(value === chosen) }),
  );
  return h("div.tabs", {}, buttons);
}

/**
 * @param {string} title
 * @param {...Child} beside
 */
export function heading(title, ...beside) {
  return h("header", {}, h("h2", {}, title), beside);
}

/**
 * @param {[title: string, classes?: string][]} columns
 * @param {Element[]} rows
 */
export function table(columns, rows) {
  const titles = columns.map(([title, classes]) => h(classes ? `th.${classes}` : "th", {}, title));
  return h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows));
}

/**
 * The placeholder for an empty list.
 * @param {string} title
 * @param {string} [advice]
 * @param {string} [command]
 */
export function empty(title, advice, command) {
  return h(
    "div.empty",
    {},
    h("strong", {}, title),
    advice ? h("p.muted", {}, advice) : null,
    command ? h("code", {}, command) : null,
  );
}

/**
 * A label and its value, for a description list.
 * @param {string} term
 * @param {string} value
 */
export function fact(term, value) {
  return h("div", {}, h("dt", {}, term), h("dd", {}, value));
}

/** @param {string} state */
export function badge(state) {
  return h(`span.badge.${state}`, {}, state);
}
