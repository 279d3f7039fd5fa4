// What the user can do. Each action changes the state, and the page is drawn again from that.
import { $, h, patch } from "./dom.js";
import { saveClipCsv, saveJson } from "./downloads.js";
import { reference } from "./reference.js";
import { ask, stop } from "./requests.js";
import { placeLabels } from "./stage.js";
import { USUAL, derive, info, state } from "./state.js";
import { render } from "./view.js";

const MAX_FILES = 200;
const VOCABULARIES = {
  everyday: "Everyday actions",
  vcoco: "V-COCO benchmark (29 actions)",
  hico: "HICO-DET benchmark (600 actions)",
};

const sample = await (await fetch("page/sample.jpg")).blob();

const actions = {
  select: (selection) => update({ selection }),
  toggleAttention: () => update({ showAttention: !state.showAttention }),
  pick(selection) {
    update({ selection });
    for (const selector of [".selected", "[aria-expanded=true]"]) {
      $("people").querySelector(selector)?.scrollIntoView({ block: "nearest" });
    }
  },
  openItem: (item) => update({ item, ...rewound() }),
  openEvent({ key, row, person, record }) {
    // An event's times are rounded to milliseconds, and its frame's are not.
    const position = derive().frames.findIndex(({ result }) => result.time >= record.start - 0.001);
    update({ ...paused(), position, selection: { person: person.number, row, event: key } });
    $("stage").scrollIntoView({ block: "nearest", behavior: "smooth" });
  },
};

function update(changes = {}) {
  Object.assign(state, changes);
  render(actions);
}

function paused() {
  clearTimeout(state.playing);
  return { playing: null };
}

const rewound = () => ({ ...paused(), position: null, selection: null });

function apply() {
  ask(update);
  update();
}

function open(files) {
  if (!files.length) return;
  const items = [...files].slice(0, MAX_FILES).map((file, key) => ({ file, key, answers: new Map() }));
  const notice =
    files.length > MAX_FILES ? `only the first ${MAX_FILES} files were opened; prtt predict takes any number` : "";
  update({ items, item: null, notice, ...rewound() });
  apply();
}

function playFrom(position) {
  const [now, next] = derive()
    .frames.slice(position, position + 2)
    .map(({ result }) => result.time);
  update({
    position,
    playing: next === undefined ? null : setTimeout(() => playFrom(position + 1), 1000 * (next - now)),
  });
}

function play() {
  const { position, frames } = derive();
  if (state.playing) update(paused());
  else playFrom(position < frames.length - 1 ? position : 0);
}

/** The reference is a view of this page, so that going there and back loses nothing. */
function navigate(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { href } = event.currentTarget;
  if (href !== location.href) history.pushState(null, "", href);
  arrive();
}

async function arrive() {
  update(paused());
  if ($("reference").hidden) return;
  const missing = () => [h("p", { className: "error" }, "The server did not answer; check that it is still running.")];
  patch($("reference"), await reference(info.limits).catch(missing));
}

const { upload_mb: megabytes, clip_seconds: seconds } = info.limits;
patch($("limits"), [`Up to ${megabytes} MB each, and the first ${seconds} seconds of a clip. No file is kept.`]);
patch(
  $("vocabulary"),
  info.vocabularies.map((name) =>
    h("option", { value: name }, VOCABULARIES[name] ?? `What this model was taught (${name})`),
  ),
);
$("file").accept = ["image/*", "video/*", ".heic", ".heif", ...info.video_suffixes].join();

$("choose").onclick = $("another").onclick = () => $("file").click();
$("file").onchange = () => {
  open($("file").files);
  $("file").value = ""; // or choosing the same file again would do nothing
};
$("sample").onclick = () => open([new File([sample], "sample.jpg")]);
document.onpaste = (event) => open(event.clipboardData.files);
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", event.type === "dragover");
      if (event.type === "drop") open(event.dataTransfer.files);
    };

const readChoices = () => Object.fromEntries(Object.keys(state.choices).map((id) => [id, $(id).value]));
$("settings").oninput = () => update({ choices: readChoices(), ...rewound() });
$("vocabulary").onchange = $("fps").onchange = $("again").onclick = apply;
$("settings").onsubmit = (event) => {
  event.preventDefault();
  if (state.items.length) apply();
  else $("file").click();
};
$("stop").onclick = () => {
  stop();
  update();
};
$("threshold").oninput = () => update({ step: $("threshold").valueAsNumber });
$("usual").onclick = () => update({ step: USUAL });
$("rank").onchange = () => update({ rankBy: $("rank").value, item: null, ...rewound() });
$("play").onclick = play;
$("position").oninput = () => update({ ...paused(), position: $("position").valueAsNumber });
$("save-json").onclick = () => saveJson(derive());
$("save-events").onclick = () => saveClipCsv("events", derive());
$("save-totals").onclick = () => saveClipCsv("totals", derive());
$("home").onclick = $("api").onclick = $("back").onclick = navigate;
$("workspace").onkeydown = (event) => {
  if (event.key === "Escape") update({ selection: null });
};
window.onpopstate = arrive;
new ResizeObserver(placeLabels).observe($("overlay"));

state.choices = readChoices();
arrive();
