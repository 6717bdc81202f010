// An encoded lockfile, the link that carries it, and the file that it decodes to.

import { askForFile } from "./api.js";
import { announce, card, copyable, copyButton, element, note, warning } from "./elements.js";

function downloadButton(word, problem) {
  const button = element("button", { type: "button", id: "download" }, "Download Cargo.lock");
  button.onclick = async () => {
    problem.textContent = "";
    try {
      const file = new Blob([await askForFile("decode", word)], { type: "application/octet-stream" });
      const href = URL.createObjectURL(file);
      element("a", { href, download: "Cargo.lock" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      announce("Downloaded Cargo.lock.");
    } catch (error) {
      problem.textContent = error.message;
    }
  };
  return button;
}

export function encodedCard({ word, encodeError }) {
  if (!word) return encodeError && card("encoded", "No encoded lockfile", warning(encodeError.message));
  const problem = element("p", { className: "bad", role: "alert" });
  const link = copyButton("link to this answer", () => location.href, "Copy a link to this answer");
  return card(
    "encoded",
    "Encoded lockfile",
    copyable("encoded lockfile", word),
    note("Keep this to get the exact file back. `lockpoint decode` needs neither the project nor Cargo."),
    element("div", { className: "row" }, downloadButton(word, problem), link),
    problem,
  );
}
