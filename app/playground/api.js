// The server's API. Paths are relative, so the page works behind a proxy's prefix too.

const BUSY = "The server is busy just now.";
const CUT = "The connection was lost before the reply ended.";

/** Its message is fit to be shown. */
export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** The same request would only fail again. */
  get lasting() {
    return [400, 401, 404, 413].includes(this.status);
  }
}

async function call(path, key, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Failure("The server cannot be reached.");
  });
  if (response.ok) return response;
  const said = (await response.json().catch(() => null))?.error?.message; // A proxy's is not JSON.
  const silent = `The server is not answering (error ${response.status}). It may be restarting.`;
  throw new Failure(response.status === 429 ? BUSY : (said ?? silent), response.status);
}

export async function model(key) {
  return (await (await call("v1/models", key)).json()).data[0];
}

/** Yields the one choice of each chunk, with the chunk's warnings. */
export async function* chat(request, key, signal) {
  const body = JSON.stringify({ ...request, stream: true });
  const response = await call("v1/chat/completions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined) throw new Failure(CUT);
    const events = (pending + value).split("\n\n");
    pending = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Failure(chunk.error.message);
      yield* chunk.choices.map((choice) => ({ ...choice, warnings: chunk.warnings }));
    }
  }
}
