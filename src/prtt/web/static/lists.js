// The lists of files, people, events and totals.
import { h, percent } from "./dom.js";
import { partLetter } from "./stage.js";
import { stepOf } from "./state.js";

const STATUS = { waiting: "Waiting", running: "Analysing…", stopped: "Stopped", failed: "Failed" };

export const note = (text) => h("p", { key: "note", className: "empty quiet" }, text);
const score = (value) => h("span", { className: "number" }, value.toFixed(2));
const seconds = (value) => `${value.toFixed(1)} s`;
const who = ({ name }) => h("span", { className: "who" }, name);
const button = (properties, ...children) => h("button", { type: "button", ...properties }, ...children);

export function fileList({ files, item: current }, open) {
  return files.map(({ item, answer, score: best }) => {
    const frame = answer?.frames[0];
    const top = answer?.summary
      ? answer.summary.events[answer.summary.steps[stepOf(answer)].events[0]]
      : frame?.rows[frame.steps[stepOf(answer)].shown[0]];
    const said = answer
      ? (STATUS[answer.status] ?? best?.toFixed(2) ?? top?.phrase ?? "Nothing found")
      : "Not analysed";
    return button(
      { key: item.key, className: "file", ariaCurrent: String(item === current), onclick: () => open(item) },
      item.thumbnail ? h("img", { src: item.thumbnail, alt: "" }) : h("span", { className: "blank" }),
      h("bdi", { title: item.file.name }, item.file.name),
      h("span", { className: "said quiet" }, said),
    );
  });
}

export function peopleList(
  { frame, people, person: selected, row: chosen },
  showAttention,
  { select, toggleAttention },
) {
  return people.map((person) => {
    const rows = person.rows.flatMap((row) => [
      button(
        {
          key: row.key,
          className: "interaction",
          ariaExpanded: String(row === chosen),
          onclick: () => select(row === chosen ? null : { person: person.number, row: row.key }),
        },
        h("bdi", {}, row.phrase),
        score(row.score),
      ),
      row === chosen && details(row.parts, frame.attention[row.pair] && { showAttention, toggleAttention }),
    ]);
    const alone = person === selected && !chosen;
    return h(
      "div",
      {
        key: person.number,
        className: person === selected ? "entry selected" : "entry",
        role: "group",
        ariaLabel: person.name,
        style: { "--colour": person.colour },
      },
      button(
        {
          className: "who",
          ariaPressed: String(alone),
          onclick: () => select(alone ? null : { person: person.number }),
        },
        person.name,
      ),
      h("div", {}, ...(rows.length ? rows : [h("p", { className: "nothing quiet" }, "Nothing reaches the threshold")])),
    );
  });
}

function details(parts, attention) {
  const rows = parts.map((part, index) =>
    h(
      "li",
      {},
      h("span", { className: "mark" }, partLetter(index)),
      h("span", {}, `${part.part.replaceAll("_", " ")}: `, h("b", {}, part.state)),
      score(part.score),
    ),
  );
  return h(
    "div",
    { key: "details", className: "details" },
    rows.length ? h("ul", {}, ...rows) : h("p", { className: "quiet" }, "No body part stands out."),
    attention &&
      button(
        {
          className: "switch",
          role: "switch",
          ariaChecked: String(attention.showAttention),
          onclick: attention.toggleAttention,
        },
        "Light up where the model looked",
      ),
  );
}

export function eventList({ events, frame, answer }, selection, open) {
  const { duration } = answer.summary;
  return events.map((event) => {
    const { start, end } = event.record;
    const span = { left: percent(start / duration), width: percent((end - start) / duration) };
    const marked = selection?.event === event.key;
    return button(
      {
        key: event.key,
        className: "event",
        ariaCurrent: String(marked),
        onclick: () => open(event),
        style: { "--colour": event.person.colour, "--now": percent(frame.result.time / duration) },
      },
      who(event.person),
      h("bdi", {}, event.phrase),
      h("span", { className: "track" }, h("span", { style: span })),
      h("span", { className: "number quiet" }, `${start.toFixed(1)}–${seconds(end)}`),
      score(event.record.score),
    );
  });
}

export function totalList({ totals }) {
  const line = (text, time, count) =>
    h(
      "li",
      {},
      h("bdi", {}, text),
      h("span", { className: "number quiet" }, count),
      h("span", { className: "number" }, seconds(time)),
    );
  return totals.map(({ person, seen, lines }) =>
    h(
      "div",
      { key: person.number, className: "entry total", style: { "--colour": person.colour } },
      who(person),
      h(
        "ul",
        {},
        line("in view", seen),
        ...lines.map((each) => line(each.phrase, each.seconds, ["never", "once"][each.count] ?? `${each.count} times`)),
      ),
    ),
  );
}
