// Makes elements, and brings those on screen up to date.
// Text from users and models enters the page only as text nodes and attribute values, and never as markup.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle", "text"]);

/**
 * Make an element. An attribute or a child that is null, undefined or false is left out, and children may be nested in
 * arrays. An attribute whose name starts with "on" is an event handler.
 */
function element(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  return filled(node, attributes, children);
}

function svgLink(attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", "a"), attributes, children);
}

function filled(node, attributes, children) {
  node.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.handlers[name] = value;
    else if (isPresent(value)) node.setAttribute(name, value === true ? "" : value);
  }
  Object.assign(node, node.handlers);
  for (const child of children.flat(Infinity)) {
    if (isPresent(child) && child !== "") node.append(child);
  }
  return node;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

/**
 * Make a node on screen look like a newly made one, and touch only what differs. That keeps the reader's scroll
 * position, focus, selection and open sections. Children are matched by `data-key`, or else by their tag and order.
 */
function update(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  const wantedValue = wanted.value; // A select loses it when its options are moved.
  updateAttributes(shown, wanted);
  updateChildren(shown, wanted);
  const isControl = shown.tagName === "SELECT" || shown.tagName === "INPUT";
  const isBeingTypedIn = shown.tagName === "INPUT" && shown === document.activeElement;
  if (isControl && !isBeingTypedIn && shown.value !== wantedValue) shown.value = wantedValue;
}

function updateAttributes(shown, wanted) {
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open") continue; // That is the reader's choice.
    const value = wanted.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
  for (const name of Object.keys(shown.handlers ?? {})) shown[name] = null;
  shown.handlers = wanted.handlers;
  Object.assign(shown, shown.handlers);
}

function updateChildren(shown, wanted) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const unmatched = groupBy(shown.childNodes, identity);
  const children = [...wanted.childNodes].map((wantedChild) => {
    const match = unmatched.get(identity(wantedChild))?.shift();
    if (match) update(match, wantedChild);
    return match ?? wantedChild;
  });
  for (const leftOver of [...unmatched.values()].flat()) leftOver.remove();

  const inUse = [...shown.childNodes].find(isInUse);
  let position = shown.firstChild;
  for (const child of children) {
    const staysWhereItIs = child === position || child === inUse;
    if (staysWhereItIs) position = child.nextSibling;
    else shown.insertBefore(child, position);
  }
}

/** Moving a node would cost it the focus or the selection, so its siblings are moved around it. */
function isInUse(node) {
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && node.contains(selection.anchorNode);
  return hasSelection || node.contains(document.activeElement);
}

/** Return a Map from each key to the items that have it, in their order. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
