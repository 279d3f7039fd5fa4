// All that the page knows, and what follows from it. An answer is stored under the question that it answers, and is
// looked up by the choices in the form, so the page cannot show an answer under other choices.

export const info = await (await fetch("info")).json();

/** The step of the slider at which each verb has the model's own threshold, as in the command. */
export const USUAL = "usual";

export const state = {
  items: [], // {file, key, preview, thumbnail, answers: a Map from question to answer}
  item: null, // the one that the user opened; by default, the first in the list
  choices: { vocabulary: info.vocabularies[0], verbs: "", objects: "", fps: "2" },
  step: USUAL, // or the threshold in percent
  rankBy: null,
  position: null, // of the frame in view; null follows the analysis
  selection: null, // {person, row, event}: a person's number, and the keys of a row and an event of theirs
  playing: null, // a timer
  showAttention: true,
  notice: "",
};

const entries = (text) => [
  ...new Set(
    text
      .split(",")
      .map((entry) => entry.trim())
      .filter(Boolean),
  ),
];

export const isClip = ({ type, name }) =>
  type.startsWith("video/") || info.video_suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));

/** The form fields that the choices stand for. */
export function optionsFor({ file }) {
  const [verbs, objects] = [state.choices.verbs, state.choices.objects].map((text) => entries(text).join());
  return {
    ...(verbs ? { verbs } : { vocabulary: state.choices.vocabulary }),
    ...(objects && { objects }),
    ...(isClip(file) && { fps: state.choices.fps, until: info.limits.clip_seconds }),
  };
}

export const questionFor = (item) => JSON.stringify(optionsFor(item));
export const answerFor = (item) => item.answers.get(questionFor(item));
export const isPending = (answer) => answer?.status === "waiting" || answer?.status === "running";

/** What the views draw. */
export function derive() {
  const [verbs, objects] = [state.choices.verbs, state.choices.objects].map(entries);
  const typed = verbs.length ? verbs : objects;
  const rankBy = typed.includes(state.rankBy) ? state.rankBy : typed[0];
  const files = state.items
    .map((item) => ({ item, answer: answerFor(item) }))
    .map((file) => ({ ...file, score: file.answer?.best.get(rankBy) }))
    .sort((a, b) => (b.score ?? -1) - (a.score ?? -1));

  const { item, answer } = files.find((file) => file.item === state.item) ?? files[0] ?? {};
  const frames = answer?.frames ?? [];
  const position = Math.min(state.position ?? Infinity, frames.length - 1);
  const frame = frames[position];
  const step = stepOf(answer);
  const rows = frame?.steps[step].shown.map((index) => frame.rows[index]) ?? [];
  const people = (frame?.steps[step].instances ?? [])
    .map((index) => frame.instances[index])
    .filter((instance) => instance.number !== null)
    .map((person) => ({ ...person, rows: rows.filter((row) => row.person === person.number) }))
    .sort((a, b) => a.number - b.number);
  const person = people.find(({ number }) => number === state.selection?.person);
  const row = person?.rows.find(({ key }) => key === state.selection.row);
  const listed = (kind) => answer.summary.steps[step][kind].map((index) => answer.summary[kind][index]);
  return {
    files,
    typed,
    rankBy,
    item,
    answer,
    frames,
    position,
    frame,
    step,
    rows,
    people,
    person,
    row,
    hasVerbs: verbs.length > 0,
    events: answer?.summary && listed("events"),
    totals: answer?.summary && listed("totals"),
    busy: state.items.some(({ answers }) => [...answers.values()].some(isPending)),
  };
}

/** An answer holds no step below its floor. */
export const stepOf = (answer) => (state.step === USUAL ? USUAL : Math.max(state.step, answer?.floor ?? 0));
