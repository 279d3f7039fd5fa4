/** Upload a file, and yield each JSON line of the answer as it arrives. Throws the server's one-line reason. */
export async function* analyse(path, file, options, signal) {
  const body = new FormData();
  body.append("file", file);
  for (const [name, value] of Object.entries(options)) body.append(name, value);
  const lost = (error) => {
    throw signal.aborted ? error : new Error("the server did not answer; check that it is still running");
  };
  const response = await fetch(path, { method: "POST", body, signal }).catch(lost);
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `the server answered ${response.status}`);
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(lost);
    if (done) throw new Error("the answer was cut short; the server's log has the cause");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw new Error(line.error);
      yield line;
      if (line.done) return;
    }
  }
}

export function download(name, type, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
