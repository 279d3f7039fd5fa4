// The picture, with boxes, body parts and attention laid over it.
import { $, element, percent } from "./dom.js";

export const partLetter = (index) => String.fromCharCode(65 + index);

/** `chosen` is {pair, interaction}, or null to show every pair. */
export function drawStage(frame, pairs, chosen, showAttention, select) {
  const { width, height } = frame.result;
  const at = (x, y) => ({ left: percent(x / width), top: percent(y / height) });
  $("frame").style.setProperty("--aspect", width / height);
  if ($("picture").src !== frame.picture) $("picture").src = frame.picture;

  // Someone in several pairs is drawn once, and a click on them selects the best of those.
  const things = new Map();
  for (const pair of chosen ? [chosen.pair] : pairs) {
    for (const thing of [pair.person, pair.object].filter(Boolean)) {
      const id = `${thing.name} ${thing.box}`;
      if (!things.has(id)) things.set(id, { ...thing, pair });
    }
  }
  const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
  const boxes = [...things.values()].sort((a, b) => area(b) - area(a)).map(({ name, box, colour, pair }) => {
    const [x1, y1, x2, y2] = box;
    const style = { ...at(x1, y1), width: percent((x2 - x1) / width), height: percent((y2 - y1) / height) };
    style["--colour"] = colour ?? pair.person.colour;
    const node = element("div", { className: "box", style, onclick: () => select(chosen ? null : { key: pair.key }) },
      element("span", {}, name));
    node.classList.toggle("object", !colour);
    node.classList.toggle("at-top", y1 < 0.08 * height);
    node.classList.toggle("at-bottom", y2 > 0.92 * height);
    node.classList.toggle("at-right", x1 > 0.75 * width);
    return node;
  });

  const { attention, parts = [] } = chosen?.interaction ?? {};
  const veil = attention && showAttention ? [element("img", { className: "attention", src: attention, alt: "" })] : [];
  const marks = parts.map(({ point }, index) =>
    element("span", { className: "mark", style: at(...point) }, partLetter(index)));
  $("overlay").replaceChildren(...veil, ...boxes, ...marks.reverse());
}
