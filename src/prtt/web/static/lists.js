// The lists of pairs and of events.
import { $, element, percent, refill } from "./dom.js";
import { partLetter } from "./stage.js";

const score = (value) => element("span", { className: "number" }, value.toFixed(2));
const note = (text) => element("p", { className: "empty quiet" }, text);
const who = ({ name }) => element("span", { className: "who" }, name);

export function listPairs(pairs, chosen, { empty, showAttention, select, toggleAttention }) {
  const cards = pairs.map((pair) => {
    const rows = pair.interactions.flatMap((interaction, index) => {
      const open = interaction === chosen?.interaction;
      const row = element("button", {
        type: "button", className: "interaction", ariaExpanded: String(open),
        data: { focus: `${pair.key} ${interaction.verb}` },
        onclick: () => select(open ? null : { key: pair.key, verb: interaction.verb }),
      }, index ? element("span") : who(pair.person), element("bdi", {}, interaction.phrase), score(interaction.score));
      return open ? [row, details(interaction, showAttention, toggleAttention)] : [row];
    });
    return element("div", { className: "pair", style: { "--colour": pair.person.colour } }, ...rows);
  });
  const hint = element("p", { className: "hint quiet small" }, "Select one to see its body parts and attention.");
  refill($("pairs"), cards.length ? [...cards, hint] : [note(empty)]);
}

function details({ parts, attention }, showAttention, toggleAttention) {
  const rows = parts.map((part, index) =>
    element("li", {}, element("span", { className: "mark" }, partLetter(index)),
      element("span", {}, `${part.part.replaceAll("_", " ")}: `, element("b", {}, part.state)), score(part.score)));
  const toggle = element("button", {
    type: "button", className: "switch", role: "switch", ariaChecked: String(showAttention),
    data: { focus: "attention" }, onclick: toggleAttention,
  }, "Light up where the model looked");
  return element("div", { className: "details" },
    rows.length ? element("ul", {}, ...rows) : element("p", { className: "quiet" }, "No body part stands out."),
    attention && toggle);
}

export function listEvents(events, duration, time, open) {
  const rows = events.map((event, index) => {
    const { start, end } = event.record;
    const span = { left: percent(start / duration), width: percent((end - start) / duration) };
    return element("button", {
      type: "button", className: "event", data: { focus: String(index) }, onclick: () => open(event),
      style: { "--colour": event.person.colour, "--now": percent(time / duration) },
    },
    who(event.person), element("bdi", {}, event.phrase),
    element("span", { className: "track" }, element("span", { style: span })),
    element("span", { className: "number quiet" }, `${start.toFixed(1)}–${end.toFixed(1)} s`),
    score(event.record.score));
  });
  refill($("events"), rows.length ? rows : [note("No event reaches this threshold.")]);
}
