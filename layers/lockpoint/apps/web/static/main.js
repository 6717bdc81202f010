// Draws the page from its state.

import { commitView, fileView } from "./answer.js";
import { askForFile } from "./api.js";
import { contentOf } from "./content.js";
import { crateView } from "./crate.js";
import { diffView } from "./diff.js";
import { $, announce } from "./elements.js";
import { errorCard } from "./error.js";
import { drawForm, listenToForm } from "./input.js";
import { askForToken, onLogin } from "./login.js";
import { currentState, go, setLinks, start } from "./state.js";
import { refreshStatus } from "./status.js";

const STATUS_SECONDS = 60;

let asking = new AbortController();

// A view has a `summary`, its `cards`, and the `links` of its inputs, if it has any.
async function viewOf({ inputs, crate }, signal) {
  if (crate) return crateView(crate, signal);
  if (inputs.length === 2) return diffView(inputs, signal);
  const content = await contentOf(inputs[0]);
  return ["recipe", "commit"].includes(content.kind)
    ? commitView(content, signal)
    : fileView(inputs[0], content, signal);
}

function show({ summary = "", cards = [] }) {
  $("answer").replaceChildren(...cards.flat().filter(Boolean));
  announce(summary);
}

function showError(error, retry) {
  show({ cards: [errorCard(error, retry)] });
  if (error.code === "unauthorized") askForToken();
}

const askAgain = () => go(currentState());

async function draw(entry) {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const { state } = entry;
  drawForm(state);
  $("intro").hidden = state.asked;
  document.body.classList.toggle("asked", state.asked);
  document.title = [state.crate, "lockpoint"].filter(Boolean).join(" · ");
  if (state.asked && !entry.view) {
    show({ summary: "Checking…" });
    const [{ value: view, reason }] = await Promise.allSettled([viewOf(state, signal)]);
    if (signal.aborted) return;
    refreshStatus();
    if (!view) return showError(reason, askAgain);
    entry.view = view;
    if (view.links) setLinks(view.links);
  }
  show(entry.view ?? {});
  scrollTo(0, entry.scroll);
}

async function tryExample() {
  const { signal } = asking;
  try {
    const text = await (await askForFile("example", undefined, signal)).text();
    if (!signal.aborted) go({ inputs: [{ text }], asked: true });
  } catch (error) {
    if (!signal.aborted) showError(error, tryExample);
  }
}

$("example").onclick = tryExample;
listenToForm();
onLogin(() => (currentState().asked ? askAgain() : show({})));
start(draw);
// The reply can come late. A visitor who has chosen a field by then must not paste or type into the token's.
refreshStatus().then((error) => error?.code === "unauthorized" && askForToken(document.activeElement === document.body));
setInterval(() => document.hidden || refreshStatus(), STATUS_SECONDS * 1000);
document.onvisibilitychange = () => document.hidden || refreshStatus();
