// The page, drawn from the state. Nothing here changes the state.
import { $, h, keepingFocus, patch } from "./dom.js";
import { stoppedEarly } from "./downloads.js";
import { eventList, fileList, note, peopleList, totalList } from "./lists.js";
import { drawStage } from "./stage.js";
import { USUAL, derive, info, isClip, isPending, state } from "./state.js";

const LOWEST_STEP = 5;

export function render(actions) {
  const view = derive();
  keepingFocus(() => {
    showRegions(view);
    showStatus(view);
    showControls(view);
    showLists(view, actions);
    if (view.item?.preview) drawStage(view, state.showAttention, actions.pick);
  });
}

function showRegions({ files, item, answer, frames, events, typed, busy }) {
  const reference = location.pathname.endsWith("/docs");
  const shown = {
    reference,
    back: reference,
    workspace: !reference,
    api: !reference,
    drop: !item,
    toolbar: item,
    stage: item,
    frame: item?.preview,
    stop: busy,
    progress: isPending(answer),
    files: files.length > 1,
    ranking: typed.length,
    player: frames.length > 1,
    timeline: events,
    summary: events,
    rate: files.some((file) => isClip(file.item.file)),
    usual: state.step !== USUAL,
    again: item && !isPending(answer) && answer?.status !== "done",
  };
  for (const [id, visible] of Object.entries(shown)) $(id).hidden = !visible;
  document.title = reference ? "PRTT HTTP API" : "PRTT";
}

function showStatus({ item, answer, frame }) {
  const early = answer?.summary && !isPending(answer) && answer.status !== "done" && stoppedEarly(answer);
  const warnings = [early && `${early}, so events and totals go only that far`, answer?.warning, state.notice];
  const line = (className) => (text) => text && h("p", { className }, text);
  patch($("messages"), [line("error")(answer?.error), ...warnings.map(line("warning"))]);
  const status = {
    waiting: "Waiting…",
    running: "Analysing…",
    stopped: "Stopped",
    failed: frame ? "Stopped" : "Failed",
    done: frame ? `${frame.result.width} × ${frame.result.height}` : "",
  };
  patch($("name"), [item?.file.name]);
  patch($("status"), [item && (status[answer?.status] ?? "Not analysed")]);
  if (answer?.progress) $("progress").value = answer.progress;
  else $("progress").removeAttribute("value");
}

function showControls({ answer, frames, frame, position, step, hasVerbs }) {
  const own = step === USUAL && info.has_verb_thresholds && !hasVerbs;
  const threshold = step === USUAL ? info.threshold : step / 100;
  $("threshold").min = answer?.floor ?? Math.min(LOWEST_STEP, Math.floor(100 * threshold));
  $("threshold").value = Math.round(100 * threshold);
  $("threshold").ariaValueText = own ? "each verb's own" : threshold.toFixed(2);
  patch($("threshold-value"), [$("threshold").ariaValueText]);
  $("vocabulary").disabled = hasVerbs;
  for (const id of ["save-json", "save-events", "save-totals"]) $(id).disabled = !frame || isPending(answer);
  patch($("play"), [state.playing ? "Pause" : "Play"]);
  const time = `${(frame?.result.time ?? 0).toFixed(1)} s`;
  Object.assign($("position"), { max: frames.length - 1, value: position, ariaValueText: time });
  patch($("time"), [time]);
}

function showLists(view, actions) {
  const or = (list, text) => (list.length ? list : [note(text)]);
  patch($("file-list"), fileList(view, actions.openItem));
  patch(
    $("rank"),
    view.typed.map((text) => h("option", { key: text, value: text }, text)),
  );
  $("rank").value = view.rankBy;
  patch($("people"), or(peopleList(view, state.showAttention, actions), whyNobody(view)));
  $("hint").hidden = !view.rows.length;
  patch(
    $("events"),
    view.events ? or(eventList(view, state.selection, actions.openEvent), "No event reaches this threshold.") : [],
  );
  patch($("totals"), view.totals ? or(totalList(view), "Nobody was seen.") : []);
}

function whyNobody({ item, answer, frame }) {
  if (frame) return "No person was found.";
  if (!item || isPending(answer)) return "Results appear here.";
  return answer ? "There is no answer for these choices." : "Press Apply to analyse with these choices.";
}
