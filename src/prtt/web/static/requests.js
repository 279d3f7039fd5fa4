// Files on their way to the server, one at a time. An answer's status is waiting, running, done, stopped or failed.
import { answerFor, info, isClip, isPending, optionsFor, questionFor, state } from "./state.js";

const KEPT_ANSWERS = 3; // for each file, so that going back to earlier choices needs no wait
const queue = [];

/** Get an answer under the present choices for each file that lacks one. `changed` is called as they come. */
export function ask(changed) {
  const wanted = new Set(state.items.map(answerFor));
  stop((answer) => !wanted.has(answer));
  const idle = !queue.length;
  for (const item of new Set([state.item, ...state.items].filter(Boolean))) {
    if (isPending(answerFor(item)) || answerFor(item)?.status === "done") continue;
    const answer = { status: "waiting", frames: [], best: new Map(), controller: new AbortController() };
    item.answers.delete(questionFor(item));
    item.answers = new Map([...item.answers, [questionFor(item), answer]].slice(-KEPT_ANSWERS));
    queue.push({ item, answer, options: optionsFor(item) });
  }
  if (idle) work(changed);
}

export function stop(chosen = () => true) {
  for (const { answer } of queue.filter(({ answer }) => isPending(answer) && chosen(answer))) {
    answer.status = "stopped";
    answer.controller.abort();
  }
}

async function work(changed) {
  for (; queue.length; queue.shift()) {
    const { item, answer, options } = queue[0];
    if (!isPending(answer)) continue;
    answer.status = "running";
    changed();
    try {
      for await (const line of analyse(item.file, options, answer.controller.signal)) {
        if (!isPending(answer)) break;
        take(item, answer, line);
        changed();
      }
    } catch (error) {
      if (isPending(answer)) Object.assign(answer, { status: "failed", error: error.message });
    }
    changed();
  }
}

function take(item, answer, { frame, thumbnail, best = [], done, ...rest }) {
  Object.assign(answer, rest, done && { status: "done" });
  for (const [text, score] of best) answer.best.set(text, Math.max(score, answer.best.get(text) ?? 0));
  if (frame) answer.frames.push(frame);
  if (thumbnail) Object.assign(item, { thumbnail, preview: frame });
}

/** Upload a file, and yield each JSON line of the answer as it arrives. Throws the reason in one line. */
async function* analyse(file, options, signal) {
  const { upload_mb: megabytes } = info.limits;
  if (file.size > megabytes * 1e6) throw new Error(`${file.name} is over the limit of ${megabytes} MB`);
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new Error(`cannot read ${file.name}: it is a folder, or has changed since it was chosen`);
    });
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...options, name: file.name, file })) body.append(name, value);
  const lost = () => {
    throw new Error("the server did not answer; check that it is still running");
  };
  const response = await fetch(isClip(file) ? "page/clip" : "page/photo", { method: "POST", body, signal }).catch(lost);
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `the server answered ${response.status}`);
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read().catch(lost);
    if (done) lost();
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw new Error(line.error);
      yield line;
      if (line.done) return;
    }
  }
}
