export const $ = (id) => document.getElementById(id);

/** Strings among the children become text nodes, so file names and typed verbs are never parsed as markup. */
export function element(tag, { style = {}, data = {}, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  Object.assign(node.dataset, data);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

export const percent = (share) => `${100 * share}%`;

/** Replace a list's content, and keep the keyboard's focus on the button with the same `data-focus`. */
export function refill(list, children) {
  const focus = list.contains(document.activeElement) && document.activeElement.dataset.focus;
  list.replaceChildren(...children);
  [...list.querySelectorAll("button")].find((button) => button.dataset.focus === focus)?.focus({ preventScroll: true });
}
