// Which answer the page shows. The address's fragment names it, so reloading, going back and sharing all work.
// A fragment never reaches a server's log.

import { commitView, fileView, lookUpCommit, lookUpFile, lookUpRecipe, lookUpEncoded } from "./answer.js";
import { askForFile } from "./api.js";
import { crateView, lookUpCrate } from "./crate.js";
import { $, announce, fragment } from "./elements.js";
import { showError } from "./error.js";
import { kindOf, onInput, readInput, setText } from "./input.js";
import { askForToken, onLogin } from "./login.js";
import { refreshStatus } from "./status.js";

const STATUS_SECONDS = 60;
const VIEWS = {
  word: async (word, signal) => fileView(await lookUpEncoded(word, signal)),
  recipe: async (recipe, signal) => commitView(await lookUpRecipe(recipe, signal)),
  commit: async (moment, signal) => commitView(await lookUpCommit(moment, signal)),
  crate: async (name, signal) => crateView(await lookUpCrate(name, signal)),
};

let asking = new AbortController();
let unfinished = null; // what to try again once the token is there

// An answer never stays beside another input than its own.
function clear() {
  asking.abort();
  asking = new AbortController();
  unfinished = null;
  $("answer").hidden = $("error").hidden = true;
  announce("");
}

// The blank page between two answers is not worth going back to.
function setAddress(hash, state = null) {
  history[[hash, ""].includes(location.hash) ? "replaceState" : "pushState"](state, "", hash || location.pathname);
}

async function show(load) {
  clear();
  const { signal } = asking;
  announce("Searching…");
  try {
    const { summary, cards } = await load(signal);
    if (signal.aborted) return;
    $("answer").replaceChildren(...cards.filter(Boolean));
    $("answer").hidden = false;
    announce(summary);
  } catch (error) {
    if (signal.aborted) return;
    announce("");
    showError(error);
    if (error.code === "unauthorized") {
      unfinished = () => show(load);
      askForToken();
    }
  }
  refreshStatus();
}

function showAddress() {
  const [[kind, value] = []] = new URLSearchParams(location.hash.slice(1));
  const known = Object.hasOwn(VIEWS, kind) && value;
  const saved = history.state;
  setText(known && kind !== "crate" ? value : "");
  $("crate").value = known && kind === "crate" ? value : "";
  if (saved) show(() => fileView(saved));
  else if (known) show((signal) => VIEWS[kind](value, signal));
  else clear();
}

function go(kind, value) {
  setAddress(fragment(kind, value));
  showAddress();
}

// An input that cannot be encoded, such as an SBOM, is shared by its recipe or commit. This tab keeps its whole answer.
function rememberFile(result) {
  const names = { word: result.word, recipe: result.answer.recipe, commit: result.answer.commit };
  const kind = Object.keys(names).find((each) => names[each]);
  setAddress(kind ? fragment(kind, names[kind]) : "", result.word ? null : result);
}

function submit() {
  const text = $("lockfile").value.trim();
  if (kindOf(text)) return go(kindOf(text), text);
  if (/^[a-z][\w-]*(@\S+)?$/i.test(text)) return go("crate", text);
  setAddress("");
  show(async (signal) => {
    const result = await lookUpFile(await readInput(), signal);
    if (!signal.aborted) rememberFile(result);
    return fileView(result);
  });
}

function edit() {
  clear();
  if (location.hash) setAddress("");
}

onInput({
  submit,
  edit,
  fail(error) {
    edit();
    showError(error);
  },
});
onLogin(() => unfinished?.());
$("search").onsubmit = (event) => {
  event.preventDefault();
  go("crate", $("crate").value.trim());
};
$("example").onclick = () =>
  show(async (signal) => {
    setText(await (await askForFile("example", undefined, signal)).text());
    submit(); // which ends this search, and starts its own
    return {};
  });
window.onpopstate = showAddress;

showAddress();
refreshStatus().then((error) => error?.code === "unauthorized" && askForToken());
setInterval(() => document.hidden || refreshStatus(), STATUS_SECONDS * 1000);
document.onvisibilitychange = () => document.hidden || refreshStatus();
