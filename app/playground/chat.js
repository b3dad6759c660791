// The page's behaviour: one conversation, a reply at a time.

import * as api from "./api.js";
import { hasClaims, load, request, save, thresholds } from "./conversation.js";
import { EXAMPLES } from "./examples.js";
import { Exchange } from "./exchange.js";
import { element } from "./shading.js";
import { watchForTips } from "./tip.js";

const $ = (id) => document.getElementById(id);
const settings = () => Object.fromEntries(new FormData($("settings")));

const stored = load();
const { turns } = stored;
let model = null;
let running = null; // The AbortController of the reply being written.
let followed = 0; // Where the page last scrolled itself to.

async function connect() {
  try {
    model = await api.model($("key").value);
  } catch (error) {
    report(error);
    return;
  }
  const { id, probe } = model;
  const claims = hasClaims(probe);
  const features = { probe, claims, answers: probe && !claims, unscored: !probe };
  for (const each of document.querySelectorAll("[data-needs]")) each.hidden = !features[each.dataset.needs];
  $("model").textContent = id;
  $("unlock").hidden = true;
  $("error").textContent = "";
  refresh();
  $("question").focus();
}

function report({ message, status }) {
  $("error").textContent = message;
  if (status === 401) {
    $("error").textContent = $("key").value ? "That key was refused." : "";
    $("unlock").hidden = false;
    $("key").focus();
  }
}

/** Brings every label into line with the state, and keeps that. */
function refresh() {
  const now = settings();
  for (const name of ["reply", "claim"]) {
    $(`${name}-text`).textContent = $(name).ariaValueText = Number(now[name]) ? `${now[name]}%` : "off";
  }
  $("sources-state").textContent = now.sources.trim() ? "in use" : "";
  $("options-state").textContent = thresholds(now, model?.probe) ? "threshold on" : "";
  $("welcome").hidden = !model || turns.length > 0;
  $("examples").hidden = Boolean(now.sources); // One would take the place of these.
  $("stop").hidden = !running;
  $("send").ariaDisabled = $("log").ariaBusy = String(Boolean(running));
  save(turns, now);
}

/** Keeps the end of the conversation in view through `change`, unless the reader has scrolled up. */
function following(change) {
  const { scrollTop, scrollHeight, clientHeight } = $("scroller");
  const follows = scrollTop >= Math.min(followed, scrollHeight - clientHeight) - 2;
  change();
  if (follows) toEnd();
  else followed = Infinity;
}

function toEnd() {
  $("scroller").scrollTop = $("scroller").scrollHeight;
  followed = $("scroller").scrollTop;
}

function shown(turn) {
  const exchange = new Exchange(turn);
  $("log").append(exchange.node);
  return exchange;
}

async function write(turn, exchange, signal) {
  turn.guarded = Boolean(thresholds(settings(), model.probe));
  const chunks = api.chat(request(turns, settings(), model.probe), $("key").value, signal);
  for await (const { delta, logprobs, claims = [], warnings = [], correctness, finish_reason: finish } of chunks) {
    const { reasoning_content: reasoning = "", content = "" } = delta;
    const answering = logprobs?.content?.some((token) => token.answer_probability > 0.5);
    turn.reasoning += reasoning;
    turn.content += content;
    turn.claims.push(...claims);
    turn.warnings.push(...warnings.map(({ message }) => message));
    const target = model.probe?.skills[correctness?.skill]?.target;
    if (correctness) Object.assign(turn, { correctness, finish, target });
    following(() => exchange.add({ reasoning, content, claims, answering }));
  }
}

async function ask(question) {
  const turn = { question, reasoning: "", content: "", claims: [], warnings: [] };
  const exchange = shown(turn);
  const { signal } = (running = new AbortController());
  let refusal = null;
  turns.push(turn);
  $("error").textContent = "";
  $("question").focus();
  refresh();
  toEnd();
  try {
    await write(turn, exchange, signal);
  } catch (error) {
    turn.failure = signal.aborted ? "You stopped this reply." : error.message;
    if (error.lasting) refusal = error;
  }
  running = null;
  if (refusal) {
    withdraw(); // Left in the history, it would fail every later request too.
    $("question").value ||= question;
    report(refusal);
  } else following(() => exchange.end(turn, retry));
  refresh();
}

function withdraw() {
  $("log").lastChild?.remove();
  return turns.pop();
}

function retry() {
  if (model && !running) ask(withdraw().question);
}

async function send() {
  if (!model) await connect();
  const question = $("question").value.trim();
  if (!question || !model || running) return;
  $("question").value = "";
  ask(question);
}

function offer({ needs, title, question, sources = "" }) {
  const button = element("button", "", element("b", "", title), " ", question);
  button.dataset.needs = needs;
  button.addEventListener("click", () => {
    $("sources").value = sources;
    ask(question);
  });
  return button;
}

const submitting = (action) => (event) => {
  event.preventDefault();
  action();
};

$("ask").addEventListener("submit", submitting(send));
$("unlock").addEventListener("submit", submitting(connect));
$("settings").addEventListener("input", refresh);
$("stop").addEventListener("click", () => running?.abort());
$("question").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submitting(send)(event);
  if (event.key === "Escape") running?.abort();
});
$("clear").addEventListener("click", () => {
  running?.abort();
  while (withdraw());
  if (EXAMPLES.some(({ sources }) => sources === $("sources").value)) $("sources").value = "";
  $("error").textContent = "";
  refresh();
  $("question").focus();
});
addEventListener("pagehide", refresh);

for (const [name, value] of Object.entries(stored.settings)) $("settings").elements[name].value = value;
for (const each of $("settings").children) each.open = matchMedia("(min-width: 56rem)").matches;
for (const turn of turns) shown(turn).end(turn, retry);
$("examples").append(...EXAMPLES.map(offer));
watchForTips();
refresh();
toEnd();
connect();
