// What the page shows, as the files that the API and the command would give.

export function saveJson({ item, answer, step, events, totals }) {
  const frames = answer.frames.map((frame) => resultAt(frame, step));
  const records = (list) => list.map(({ record }) => record);
  const warning = answer.status === "done" ? answer.warning : stoppedEarly(answer);
  const content = answer.summary
    ? {
        video: item.file.name,
        duration: answer.summary.duration,
        warning,
        events: records(events),
        totals: records(totals),
        frames,
      }
    : frames[0];
  download(`${stem(item, answer)}.json`, "application/json", `${JSON.stringify(content)}\n`);
}

/** `kind` is events or totals. */
export function saveClipCsv(kind, view) {
  const lines = [view.answer.summary.headers[kind], ...view[kind].map(({ csv }) => csv)];
  download(`${stem(view.item, view.answer)}.${kind}.csv`, "text/csv", lines.join(""));
}

export const stoppedEarly = ({ summary }) => `the analysis was stopped at ${summary.duration.toFixed(1)} s`;

/** The frame's result without what is below the threshold, nor the instances that only those rows name. */
function resultAt({ result, steps }, step) {
  const rows = steps[step].kept.map((index) => result.interactions[index]);
  const kept = steps[step].instances;
  const moved = (index) => (index === null ? null : kept.indexOf(index));
  return {
    ...result,
    instances: kept.map((index) => result.instances[index]),
    interactions: rows.map((row) => ({
      ...row,
      person_index: moved(row.person_index),
      object_index: moved(row.object_index),
    })),
  };
}

const stem = ({ file }, { status }) => file.name.replace(/\.[^.]*$/, "") + (status === "done" ? "" : ".stopped");

function download(name, type, text) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
