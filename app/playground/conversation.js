// What is asked of the server, and what the tab keeps of it over a reload. The key is never kept.
//
// A turn is {question, guarded, reasoning, content, claims, warnings}, and at its end either
// {correctness, finish, target} or {failure}.

const STORED = "misgiving.chat.1";

export function load() {
  try {
    return JSON.parse(sessionStorage[STORED]);
  } catch {
    return { turns: [], settings: {} };
  }
}

export function save(turns, settings) {
  try {
    sessionStorage[STORED] = JSON.stringify({ turns, settings });
  } catch {
    // Storage is full or forbidden, so the chat lasts as long as the page.
  }
}

/** The thresholds that are on, and that this probe can act on. */
export function thresholds({ reply, claim, doubtful }, probe) {
  const on = {};
  if (probe && Number(reply)) on.min_probability = reply / 100;
  if (hasClaims(probe) && Number(claim)) Object.assign(on, { min_claim_probability: claim / 100, doubtful });
  return Object.keys(on).length ? { ...on, unscored: "abstain_unchecked" } : null;
}

export const hasClaims = (probe) => Object.keys(probe?.claims ?? {}).length > 0;

/** For the reply to the last of `turns`, which is still empty. */
export function request(turns, settings, probe) {
  const sources = settings.sources.trim();
  const messages = turns.flatMap(({ question, content, correctness }) => [
    { role: "user", content: question },
    // A model that reads the server's abstention as its own goes on to refuse everything.
    ...(content && !correctness?.withheld ? [{ role: "assistant", content }] : []),
  ]);
  if (sources) messages.unshift({ role: "system", content: `Context:\n${sources}` });
  const correctness = { ...thresholds(settings, probe) };
  if (probe && settings.candidates > 1) correctness.candidates = Number(settings.candidates);
  if (sources && probe?.claims.sources) correctness.basis = "sources";
  return { messages, correctness, logprobs: Boolean(probe) && !hasClaims(probe) };
}
