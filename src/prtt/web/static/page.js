// The page's state and controls. The model runs for a new file or new verbs; everything else only redraws.
import { analyse, download } from "./client.js";
import { $, element } from "./dom.js";
import { listEvents, listPairs } from "./lists.js";
import { drawStage } from "./stage.js";

const info = await (await fetch("info")).json();
const state = {
  file: null,
  running: null, // the AbortController of the request under way
  frames: [], // one, for a photo
  position: 0,
  clip: null, // {steps, duration, warning}, once a clip is finished
  selection: null, // {key, verb}
  showAttention: true,
  playing: null, // a timer
};

const isClip = (file) =>
  file.type.startsWith("video/") || info.video_suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
const threshold = () => $("threshold").value / 100;
const reaching = (interactions) => interactions.filter(({ score }) => score >= threshold());
const eventsNow = () => state.clip.steps[$("threshold").value];

function update(changes) {
  Object.assign(state, changes);
  const { file, frames, position, clip, running, selection, showAttention } = state;
  const frame = frames[position];
  const pairs = (frame?.pairs ?? [])
    .map((pair) => ({ ...pair, interactions: reaching(pair.interactions) }))
    .filter((pair) => pair.interactions.length);
  const pair = pairs.find(({ key }) => key === selection?.key);
  const interaction = pair?.interactions.find(({ verb }) => verb === selection.verb) ?? pair?.interactions[0];
  const chosen = pair ? { pair, interaction } : null;
  const select = (next) => update({ selection: next });

  const shown = {
    toolbar: file, drop: !frame && !running, stage: frame || running, frame, progress: running, stop: running,
    another: !running, player: frames.length > 1, timeline: clip, rate: file && isClip(file),
  };
  for (const [id, visible] of Object.entries(shown)) $(id).hidden = !visible;
  $("name").textContent = file?.name ?? "";
  $("status").textContent = running ? "Analysing…" : frame ? `${frame.result.width} × ${frame.result.height}` : "";
  $("threshold-value").value = threshold().toFixed(2);
  $("save-json").disabled = !frame || Boolean(running);
  $("play").textContent = state.playing ? "Pause" : "Play";
  Object.assign($("position"), { max: frames.length - 1, value: position });
  $("time").value = `${(frame?.result.time ?? 0).toFixed(1)} s`;

  let empty = "Results appear here.";
  if (frame) empty = frame.pairs.length ? "Nothing reaches this threshold. Try a lower one." : "No interaction found.";
  const toggleAttention = () => update({ showAttention: !showAttention });
  listPairs(pairs, chosen, { empty, showAttention, select, toggleAttention });
  if (frame) drawStage(frame, pairs, chosen, showAttention, select);
  if (clip) listEvents(eventsNow().events, clip.duration, frame.result.time, openEvent);
}

function say(text, kind = "error") {
  Object.assign($("message"), { hidden: !text, textContent: text, className: kind });
  if (text) $("message").scrollIntoView({ block: "nearest" });
}

async function run(file) {
  if (!file) return;
  if (file.size > info.limits.upload_mb * 1e6) {
    say(`${file.name} is over the limit of ${info.limits.upload_mb} MB`);
    return;
  }
  state.running?.abort();
  pause();
  say("");
  const running = new AbortController();
  const frames = [];
  const options = hasVerbs() ? { verbs: $("verbs").value } : { vocabulary: $("vocabulary").value };
  if (isClip(file)) Object.assign(options, { fps: $("fps").value, until: info.limits.clip_seconds });
  $("progress").removeAttribute("value");
  // With new verbs for the same file, the old answer stays in view until there is a new one.
  update({ file, running, ...(file !== state.file && { frames, position: 0, clip: null, selection: null }) });
  try {
    for await (const line of analyse(isClip(file) ? "page/clip" : "page/photo", file, options, running.signal)) {
      if (state.running !== running) break;
      if (line.frame) {
        if (!frames.length) Object.assign(state, { frames, position: 0, clip: null, selection: null });
        const following = state.position === frames.length - 1;
        frames.push(line.frame);
        $("threshold").min = Math.round(line.floor * 100);
        if (line.progress) $("progress").value = line.progress;
        update(following ? { position: frames.length - 1 } : {});
      } else if (frames.length) {
        update({ clip: line });
        say(line.warning, "warning");
      }
    }
  } catch (error) {
    if (!running.signal.aborted) say(error.message);
  }
  if (state.running === running) update({ running: null });
}

function openEvent({ key, record }) {
  pause();
  // An event's times are rounded to milliseconds, and its frame's are not.
  const position = state.frames.findIndex(({ result }) => result.time >= record.start - 0.001);
  update({ position, selection: { key, verb: record.verb } });
  $("stage").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

function pause() {
  clearTimeout(state.playing);
  update({ playing: null });
}

function playFrom(position) {
  const [now, next] = state.frames.slice(position, position + 2).map(({ result }) => result.time);
  const playing = next === undefined ? null : setTimeout(() => playFrom(position + 1), 1000 * (next - now));
  update({ position, playing });
}

const stem = () => state.file.name.replace(/\.[^.]*$/, "");
const hasVerbs = () => /[^\s,]/.test($("verbs").value);

function saveJson() {
  const frames = state.frames.map(({ result }) => ({ ...result, interactions: reaching(result.interactions) }));
  const { duration = null, warning = "the analysis was stopped early" } = state.clip ?? {};
  const events = state.clip ? eventsNow().events.map(({ record }) => record) : [];
  const answer = isClip(state.file) ? { video: frames[0].image, duration, warning, events, frames } : frames[0];
  download(`${stem()}.json`, "application/json", `${JSON.stringify(answer)}\n`);
}

const { upload_mb: megabytes, clip_seconds: seconds } = info.limits;
$("limits").textContent = `Up to ${megabytes} MB, and the first ${seconds} seconds of a clip. No file is kept.`;
$("file").accept = ["image/*", ".heic", ".heif", ...info.video_suffixes].join();
$("vocabulary").append(...info.vocabularies.map((name) => element("option", { value: name }, name)));
$("threshold").min = Math.min($("threshold").min, Math.floor(info.threshold * 100));
$("threshold").value = Math.round(info.threshold * 100);

$("choose").onclick = $("another").onclick = () => $("file").click();
$("file").onchange = () => {
  run($("file").files[0]);
  $("file").value = ""; // or choosing the same file again would do nothing
};
$("threshold").oninput = () => update({});
$("vocabulary").onchange = $("fps").onchange = () => run(state.file);
$("verbs").oninput = () => ($("vocabulary").disabled = hasVerbs());
$("settings").onsubmit = (event) => {
  event.preventDefault();
  if (state.file) run(state.file);
  else $("file").click();
};
$("stop").onclick = () => state.running.abort();
$("play").onclick = () =>
  state.playing ? pause() : playFrom(state.position < state.frames.length - 1 ? state.position : 0);
$("position").oninput = () => {
  state.position = $("position").valueAsNumber;
  pause();
};
$("save-json").onclick = saveJson;
$("save-csv").onclick = () => download(`${stem()}.events.csv`, "text/csv", eventsNow().csv);

document.onpaste = (event) => run(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") run(event.dataTransfer.files[0]);
};
update({});
