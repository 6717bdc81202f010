// The ways to give the page something: typing, pasting, choosing a file and dropping.

import { $ } from "./elements.js";

const MAX_BYTES = 64 << 20; // no lockpoint takes more
const KINDS = {
  word: /^lk\d+_\S*$/,
  recipe: /^lp\d+_\S*$/,
  commit: /^([0-9a-f]{7,40}|\d{4}-\d\d-\d\d(T\S+)?)$/i,
};

let chosen = null; // the file that stands in for the text area
let pasted = null; // the text area's text with its own line endings, which a text area does not keep

// `word` (an encoded lockfile, as links name it), `recipe` or `commit`; undefined for any other text.
export const kindOf = (text) => Object.keys(KINDS).find((kind) => KINDS[kind].test(text.trim()));

function choose(file) {
  chosen = file;
  $("source").textContent = file?.name ?? "";
  $("lockfile").hidden = Boolean(file);
  $("remove").hidden = !file;
}

export function setText(text) {
  choose(null);
  $("lockfile").value = pasted = text;
  $("lockfile").scrollTop = 0;
}

// The chosen file's content as a Blob, or else the text.
export async function readInput() {
  if (!chosen) return pasted ?? $("lockfile").value;
  const { name, size } = chosen;
  if (size > MAX_BYTES) throw { code: "too_large", message: `${name} is over ${MAX_BYTES >> 20} MiB.` };
  try {
    return new Blob([await chosen.arrayBuffer()]);
  } catch {
    throw { message: `${name} has changed or gone since you chose it. Choose it again.` };
  }
}

async function lockfileIn(folder) {
  try {
    const entry = await new Promise((found, failed) => folder.getFile("Cargo.lock", {}, found, failed));
    return await new Promise((found, failed) => entry.file(found, failed));
  } catch {
    throw { message: `The folder ${folder.name} has no Cargo.lock. A workspace keeps its lockfile at its root.` };
  }
}

// Of several files, such as Cargo.toml with Cargo.lock, it takes the only lockfile.
function droppedFile(transfer) {
  const files = [...transfer.files];
  const entry = [...transfer.items].find((item) => item.kind === "file")?.webkitGetAsEntry();
  if (files.length === 1) return entry?.isDirectory ? lockfileIn(entry) : files[0];
  const lockfiles = files.filter(({ name }) => /\.(lock|crate)$/.test(name));
  if (lockfiles.length === 1) return lockfiles[0];
  throw { message: `You dropped ${files.length} files. Drop one lockfile at a time.` };
}

// `submit` is called when there is a whole input, `edit` when the input changes, and `fail` with an error.
export function onInput({ submit, edit, fail }) {
  const submitText = (text) => {
    setText(text);
    submit();
  };
  const submitFile = (file) => {
    setText("");
    choose(file);
    submit();
  };

  $("query").onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  $("lockfile").oninput = () => {
    pasted = null;
    edit();
  };
  // A whole file, recipe or encoded lockfile replaces what was there. Anything shorter is an edit.
  document.onpaste = (event) => {
    const text = event.clipboardData.getData("text");
    if (event.target.tagName === "INPUT" || !(kindOf(text) || /\[\[package]]|^\s*\{/.test(text))) return;
    event.preventDefault();
    submitText(text);
  };
  $("choose").onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length) submitFile($("file").files[0]);
    $("file").value = ""; // so that the same file can be chosen again
  };
  $("remove").onclick = () => {
    setText("");
    edit();
    $("lockfile").focus();
  };
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = async (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    if (!event.dataTransfer.files.length) return submitText(event.dataTransfer.getData("text"));
    try {
      submitFile(await droppedFile(event.dataTransfer));
    } catch (error) {
      setText("");
      fail(error);
    }
  };
}
