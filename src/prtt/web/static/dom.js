// Views describe elements, and `patch` brings the page in line with them. An element that stays is never rebuilt,
// so a click that spans a redraw still lands, and the keyboard's focus stays where it is.

export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${100 * share}%`;

/** Describe an element. Strings among the children become text, so names and phrases are never read as markup. */
export const h = (tag, { key, style = {}, ...properties } = {}, ...children) => ({
  tag,
  key,
  style,
  properties,
  children,
});

const described = new WeakMap();

/** Make `children` the content of `parent`. Each is matched to an element by its key, or else by its place. */
export function patch(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [described.get(node)?.id, node]));
  const nodes = children.flatMap((child, place) => {
    if (!child) return [];
    const id = `${child.tag} ${child.key ?? place}`;
    const node = old.get(id) ?? (child.tag ? document.createElement(child.tag) : new Text());
    old.delete(id);
    if (child.tag) update(node, described.get(node) ?? h(), child);
    else if (node.data !== child) node.data = child;
    described.set(node, { ...(child.tag && child), id });
    return [node];
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  nodes.forEach(
    (node, place) => parent.childNodes[place] === node || parent.insertBefore(node, parent.childNodes[place]),
  );
}

function update(node, before, { style, properties, children }) {
  for (const name of Object.keys({ ...before.properties, ...properties })) {
    if (properties[name] !== before.properties[name]) node[name] = properties[name] ?? null;
  }
  for (const name of Object.keys({ ...before.style, ...style })) node.style.setProperty(name, style[name] ?? null);
  patch(node, children);
}

/** Run `redraw`. If that takes away the focused control, the focus goes to the nearest region around it. */
export function keepingFocus(redraw) {
  const around = [];
  for (let node = document.activeElement; node && node !== document.body; node = node.parentElement) around.push(node);
  redraw();
  const usable = around.find((node) => node.matches("[tabindex], a, :enabled") && node.checkVisibility());
  if (usable && usable !== document.activeElement) usable.focus({ preventScroll: true });
}
