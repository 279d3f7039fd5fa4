// The picture, with boxes, body parts and attention laid over it.
import { $, h, patch, percent } from "./dom.js";

const FEW_PEOPLE = 4; // with more, a person's tag is only their number
const GAP = 2; // pixels between labels

export const partLetter = (index) => String.fromCharCode(65 + index);

/** Without an answer to the present choices, the picture is shown bare. */
export function drawStage({ item, frame, rows, people, person, row }, showAttention, pick) {
  const {
    result: { width, height },
    picture,
  } = frame ?? item.preview;
  $("frame").style.setProperty("--aspect", width / height);
  if ($("picture").getAttribute("src") !== picture) $("picture").src = picture;

  const things = thingsInView(frame, row ? [row] : (person?.rows ?? rows), people, person);
  const shares = (values) => values.map((value, axis) => value / (axis % 2 ? height : width));
  const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
  const boxes = things
    .toSorted((a, b) => area(b) - area(a))
    .map(({ key, kind, box, colour, selection }) => {
      const [x1, y1, x2, y2] = shares(box);
      const style = {
        left: percent(x1),
        top: percent(y1),
        width: percent(x2 - x1),
        height: percent(y2 - y1),
        "--colour": colour,
      };
      return h("div", { key, className: `box ${kind}`, style, onclick: () => pick(selection) });
    });
  const marks = (row?.parts ?? []).map(({ part, point }, index) =>
    h("span", { key: part, className: "label mark", anchor: shares(point) }, partLetter(index)),
  );
  const tags = things.map(({ key, kind, box, colour, name, number, selection }) =>
    h(
      "span",
      {
        key,
        className: `label tag ${kind}`,
        anchor: shares(box),
        style: { "--colour": colour },
        onclick: () => pick(selection),
      },
      number !== null && !person && people.length > FEW_PEOPLE ? String(number) : name,
    ),
  );
  const veil = showAttention && frame?.attention[row?.pair];
  patch($("overlay"), [veil && h("img", { className: "attention", src: veil, alt: "" }), ...boxes, ...marks, ...tags]);
  placeLabels();
}

/** People, then objects, each once. A click on one selects its best row, and on a selected one goes back to all. */
function thingsInView(frame, rows, people, selected) {
  const targets = new Set(rows.map((row) => row.object));
  const select = (person, row) => (selected && person === selected.number ? null : { person, row: row?.key });
  const shown = people
    .filter((person) => !selected || person === selected || targets.has(person.index))
    .map((person) => ({
      ...person,
      kind: person.rows.length ? "person" : "person idle",
      selection: select(person.number, person.rows[0]),
    }));
  const objects = (frame?.instances ?? [])
    .filter(({ index, number }) => number === null && targets.has(index))
    .map((object) => {
      const row = rows.find((each) => each.object === object.index);
      const { colour } = people.find(({ number }) => number === row.person);
      return { ...object, kind: "object", colour, selection: select(row.person, row) };
    });
  return [...shown, ...objects];
}

/** Give each label the nearest spot that no earlier one has. A line leads back from one that had to move away. */
export function placeLabels() {
  const { clientWidth: width, clientHeight: height } = $("overlay");
  const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
  const labels = [...$("overlay").querySelectorAll(".label")].map((node) => ({
    node,
    w: node.offsetWidth,
    h: node.offsetHeight,
  }));
  const taken = [];
  for (const label of labels) {
    const [x1, y1, x2 = x1, y2 = y1] = label.node.anchor.map((share, axis) => share * (axis % 2 ? height : width));
    const spots = [...spotsFor(label, x1, y1, x2, y2)].map(([x, y]) => ({
      ...label,
      x: clamp(x, 0, width - label.w),
      y: clamp(y, 0, height - label.h),
    }));
    const { x, y } =
      taken[taken.push(spots.find((spot) => !taken.some((other) => overlap(spot, other))) ?? spots[0]) - 1];
    const [cx, cy] = [x + label.w / 2, y + label.h / 2];
    const [dx, dy] = [clamp(cx, x1, x2) - cx, clamp(cy, y1, y2) - cy];
    const style = {
      left: `${x}px`,
      top: `${y}px`,
      "--reach": `${Math.hypot(dx, dy)}px`,
      "--turn": `${Math.atan2(dy, dx)}rad`,
    };
    for (const [name, value] of Object.entries(style)) label.node.style.setProperty(name, value);
  }
}

/** Top left corners, best first: on a point or at the corners of a box, then in widening rings. */
function* spotsFor({ w, h }, x1, y1, x2, y2) {
  const corners = [y1 - h, y2, y1, y2 - h].flatMap((y) => [
    [x1, y],
    [x2 - w, y],
  ]);
  const near = x1 === x2 && y1 === y2 ? [[x1 - w / 2, y1 - h / 2]] : corners;
  yield* near;
  for (let ring = 1; ring <= 8; ring++) {
    for (let turn = 0; turn < 12; turn++) {
      const [radius, angle] = [ring * (h + 3 * GAP), (turn * Math.PI) / 6];
      yield [near[0][0] + radius * Math.cos(angle), near[0][1] + radius * Math.sin(angle)];
    }
  }
}

const overlap = (a, b) =>
  a.x < b.x + b.w + GAP && b.x < a.x + a.w + GAP && a.y < b.y + b.h + GAP && b.y < a.y + a.h + GAP;
