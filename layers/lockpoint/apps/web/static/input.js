// The form, and the ways to give it something: typing, pasting, choosing a file and dropping.

import { BLANK, stateAt } from "./address.js";
import { $ } from "./elements.js";
import { currentState, edit, go } from "./state.js";
import { kindOf, tidy } from "./text.js";

const MAX_BYTES = 64 << 20; // no lockpoint takes more
const SIDES = [...document.querySelectorAll(".side")];
const PROMPTS = {
  one: "Paste a Cargo.lock, an encoded lockfile, a recipe or a commit. Or drop a lockfile, its folder, a .crate or an SBOM.",
  two: "Paste or drop a Cargo.lock, an encoded lockfile or an SBOM.",
};

const isBlank = ({ text }) => text?.trim() === "";

export function drawForm({ inputs, crate }) {
  const compares = inputs.length === 2;
  $("query").classList.toggle("two", compares);
  SIDES.forEach((side, i) => {
    const { text = "", name } = inputs[i] ?? BLANK;
    const box = side.querySelector("textarea");
    if (box.value !== text.replace(/\r\n?/g, "\n")) Object.assign(box, { value: text, scrollTop: 0 });
    Object.assign(box, { hidden: Boolean(name), placeholder: compares ? PROMPTS.two : PROMPTS.one });
    side.hidden = !inputs[i];
    side.querySelector(".name").textContent = name ?? "";
    side.querySelector(".remove").hidden = !name;
  });
  // A file was read when it was chosen. A button would seem to read it again, as after `cargo update`.
  $("check").hidden = inputs.every(({ name }) => name);
  $("check").textContent = compares ? "Compare" : "Check";
  $("mode").textContent = compares ? "Check one" : "Compare two";
  $("swap").hidden = !compares;
  $("crate").value = crate ?? "";
}

// Asks, unless a side is still empty. A link stands for the state that it names.
function submit(given) {
  const inputs = given.map((input) => (input.text && !input.link ? { text: tidy(input.text) } : input));
  for (const [i, { text = "" }] of inputs.entries()) {
    const shared = kindOf(text) === "link" && stateAt(text.slice(text.indexOf("#")));
    if (!shared.asked) continue;
    if (inputs.length === 1 || shared.inputs.length === 2 || shared.crate) return go(shared);
    inputs[i] = shared.inputs[0];
  }
  if (inputs.some(isBlank)) {
    edit(inputs);
    SIDES[inputs.findIndex(isBlank)].querySelector("textarea").focus();
  } else if (inputs.length === 1 && kindOf(inputs[0].text ?? "") === "crate") {
    go({ inputs: [BLANK], crate: inputs[0].text, asked: true });
  } else {
    go({ inputs, asked: true });
  }
}

// The inputs, with `input` on the side that holds `target`, or else on the first empty side, or else on the last.
function placed(input, target) {
  const { inputs } = currentState();
  const aimed = SIDES.indexOf(target.closest?.(".side"));
  return inputs.with(aimed >= 0 ? aimed : inputs.findIndex(isBlank), input);
}

const refused = (name, message) => ({ name, problem: message });

async function read(file, name = file.name) {
  if (file.size > MAX_BYTES) return refused(name, `${name} is over ${MAX_BYTES >> 20} MiB.`);
  try {
    return { name, bytes: new Uint8Array(await file.arrayBuffer()) };
  } catch {
    return refused(name, `${name} cannot be read. Choose it again.`);
  }
}

async function readFolder(folder) {
  const name = `${folder.name}/Cargo.lock`;
  try {
    const entry = await new Promise((found, failed) => folder.getFile("Cargo.lock", {}, found, failed));
    return await read(await new Promise((found, failed) => entry.file(found, failed)), name);
  } catch {
    return refused(name, `The folder ${folder.name} has no Cargo.lock. A workspace keeps its lockfile at its root.`);
  }
}

// Of several files, such as Cargo.toml with Cargo.lock, only the lockfiles count. Two are compared, the older first.
async function takeFiles(transfer, target) {
  const files = [...transfer.files];
  const entry = [...transfer.items].find((item) => item.kind === "file")?.webkitGetAsEntry();
  const wanted = files.length === 1 ? files : files.filter(({ name }) => /\.(lock|crate)\b/.test(name));
  if (wanted.length === 2) {
    submit(await Promise.all(wanted.sort((a, b) => a.lastModified - b.lastModified).map((file) => read(file))));
  } else if (wanted.length === 1) {
    submit(placed(await (files.length === 1 && entry?.isDirectory ? readFolder(entry) : read(wanted[0])), target));
  } else {
    const message = `You gave ${files.length} files. Give one lockfile to check, or two to compare.`;
    submit([refused(`${files.length} files`, message)]);
  }
}

// A paste replaces what was there, and asks. A piece of one line is only an edit: it may be a version, or a token that
// has missed its field and must not reach an address.
function paste(event) {
  const { target, clipboardData } = event;
  const text = clipboardData.getData("text");
  const isWhole = /\n|^\s*[{[].*[}\]]$/.test(text.trim()) || ![undefined, "crate"].includes(kindOf(tidy(text)));
  const hasFiles = clipboardData.files.length > 0;
  if (target.tagName === "INPUT" || (target.tagName === "TEXTAREA" && !isWhole && !hasFiles)) return;
  event.preventDefault();
  if (hasFiles) takeFiles(clipboardData, target);
  else if (text.trim()) (isWhole ? submit : edit)(placed({ text }, target));
}

export function listenToForm() {
  for (const side of SIDES) {
    const [box, picker] = side.querySelectorAll("textarea, input");
    box.oninput = () => edit(placed({ text: box.value }, side));
    side.querySelector(".choose").onclick = () => picker.click();
    picker.onchange = async () => {
      const input = picker.files.length && (await read(picker.files[0]));
      picker.value = ""; // so that the same file can be chosen again
      if (input) submit(placed(input, side));
    };
    side.querySelector(".remove").onclick = () => {
      edit(placed(BLANK, side));
      box.focus();
    };
  }
  $("query").onsubmit = (event) => {
    event.preventDefault();
    submit(currentState().inputs);
  };
  $("mode").onclick = () => {
    const { inputs } = currentState();
    submit(inputs.length === 1 ? [inputs[0], BLANK] : [inputs.findLast((each) => !isBlank(each)) ?? BLANK]);
  };
  $("swap").onclick = () => submit(currentState().inputs.toReversed());
  $("search").onsubmit = (event) => {
    event.preventDefault();
    const crate = tidy($("crate").value).trim();
    if (crate) go({ inputs: [BLANK], crate, asked: true });
  };
  document.onpaste = paste;
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = (event) => {
    const { target, dataTransfer } = event;
    event.preventDefault();
    document.body.classList.remove("dragging");
    if (dataTransfer.files.length) takeFiles(dataTransfer, target);
    else submit(placed({ text: dataTransfer.getData("text") }, target));
  };
}
