// An encoded lockfile, and the file that it decodes to.

import { askForFile } from "./api.js";
import { announce, button, card, copyable, element, note, warning } from "./elements.js";

async function download(encoded, problem) {
  problem.textContent = "";
  try {
    const file = new Blob([await askForFile("decode", encoded)], { type: "application/octet-stream" });
    const href = URL.createObjectURL(file);
    element("a", { href, download: "Cargo.lock" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    announce("Downloaded Cargo.lock.");
  } catch (error) {
    problem.textContent = error.message;
  }
}

export function encodedCard({ encoded, encodeError }) {
  if (!encoded) return card("encoded", "No encoded lockfile", warning(encodeError.message));
  const problem = element("p", { className: "bad", role: "alert" });
  return card(
    "encoded",
    "Encoded lockfile",
    copyable("encoded lockfile", encoded),
    note("Keep this to get the exact file back. `lockpoint decode` needs neither the project nor Cargo."),
    element(
      "div",
      { className: "row" },
      button("Download Cargo.lock", () => download(encoded, problem), { id: "download" }),
    ),
    problem,
  );
}
