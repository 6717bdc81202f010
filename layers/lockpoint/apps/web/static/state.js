// The page's one state. The form, the address and the answer all follow from it, and each history entry has its own.
//
//   inputs  One input to check, or two to compare. Each is `{text}` or a file's `{name, bytes}`, and gains a `link`,
//           which stands for it in the address. One that came in an address may have only a name and its link.
//   crate   The crate whose history is wanted, in place of any input.
//   asked   False while the visitor is still writing.

import { addressOf, stateAt } from "./address.js";

const MAX_SAVED = 2 << 20; // browsers limit what a history entry may hold
const ENTRIES_KEPT = 20;

const entries = new Map(); // by id, the last visited last
let entry = null; // {id, state, scroll, isDraft, view}
let draw = null;

export const currentState = () => entry.state;

function enter(next) {
  entry = next;
  entries.delete(entry.id);
  entries.set(entry.id, entry);
  if (entries.size > ENTRIES_KEPT) entries.delete(entries.keys().next().value);
}

const newEntry = (state, isDraft = false) => ({ id: Math.random(), state, scroll: 0, isDraft });

// What is saved here outlives a reload. A large input is read from the address again.
function save(method = "replaceState") {
  const { view, ...saved } = entry;
  const fits = entry.state.inputs.every(({ text, bytes }) => (text ?? bytes ?? "").length <= MAX_SAVED);
  history[method](fits ? saved : { id: entry.id }, "", addressOf(entry.state) || location.pathname);
}

function saveScroll() {
  entry.scroll = scrollY;
  save();
}

// A draft between two answers is not worth going back to, and neither is the same answer.
export function go(state) {
  const address = addressOf(state);
  const replaces =
    (entry.isDraft && !state.crate) || state === entry.state || (address && address === addressOf(entry.state));
  const isDraft = !state.asked && state.inputs.some(({ text }) => text !== "");
  if (replaces) entries.delete(entry.id);
  else saveScroll();
  enter(newEntry(state, isDraft));
  save(replaces ? "replaceState" : "pushState");
  draw(entry);
}

// An answer never stays beside another input than its own.
export function edit(inputs) {
  const state = { inputs, asked: false };
  if (entry.state.asked) return go(state);
  Object.assign(entry, { state, scroll: scrollY });
  draw(entry);
}

export function setLinks(links) {
  entry.state = { ...entry.state, inputs: entry.state.inputs.map((input, i) => ({ ...input, link: links[i] })) };
  save();
}

function resume() {
  const saved = history.state;
  enter(entries.get(saved?.id) ?? (saved?.state ? saved : newEntry(stateAt(location.hash))));
  save();
  draw(entry);
}

// `onChange` gets each entry that is to be shown. It may keep a `view` there, which Back and Forward bring again.
export function start(onChange) {
  draw = onChange;
  history.scrollRestoration = "manual"; // the browser would scroll before the answer is there
  window.onpopstate = () => {
    entry.scroll = scrollY;
    resume();
  };
  window.onbeforeunload = saveScroll;
  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(stateAt(link.hash));
  });
  resume();
}
