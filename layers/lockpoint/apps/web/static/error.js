// An error, with what a visitor can do about it here.

import { button, card, element, packageList, prose } from "./elements.js";

const NEXT_SYNC = "Try again after the mirror's next sync.";
const EXPLANATIONS = {
  unauthorized: {
    title: "This lockpoint needs its token",
    message: "Enter it above, and the answer will follow.", // the API's own message is for programs
  },
  mirror_empty: {
    title: "The mirror is empty",
    advice:
      "A new stack fills itself, and the top of this page shows how far it is. With `lockpoint serve`, run " +
      "`lockpoint sync` for the same store. Until then, `lockpoint audit` on your own machine needs no mirror.",
  },
  unknown_version: {
    title: "This file may be newer than the mirror",
    advice: `${NEXT_SYNC} Or run \`lockpoint find --direct Cargo.lock\`, which asks the index's git history itself.`,
  },
  unknown_crate: { title: "The mirror has no such crate" },
  mirror_behind: { title: "The mirror is not that far yet", advice: NEXT_SYNC },
  store_unavailable: { title: "The mirror cannot be read", advice: "Try again, or tell whoever runs this lockpoint." },
  unknown_commit: { title: "The mirror does not hold that commit" },
  checksum_mismatch: { title: "A checksum is not the index's" },
  never_together: { title: "These versions were never in the index together" },
  invalid_lockfile: { title: "This cannot be read as a lockfile" },
  invalid_recipe: { title: "This recipe or encoded lockfile cannot be read" },
};
// Asking again changes nothing about these.
const FINAL = /^(invalid_.*|too_large|unauthorized|unknown_crate)$/;

// An error's title, and the elements that explain it. One with a `title` of its own is explained already.
export function explain(error) {
  const { code, title, message, advice, packages = [] } = { ...error, ...(!error.title && EXPLANATIONS[error.code]) };
  return {
    title: title ?? code?.replaceAll?.("_", " ") ?? "No answer",
    parts: [
      element("p", { className: "message" }, prose(message ?? error.message)),
      packages.length > 0 && packageList(packages),
      advice && element("p", { className: "advice" }, prose(advice)),
    ],
  };
}

export function errorCard(error, retry) {
  const { title, parts } = explain(error);
  const mayPass = !error.title && !FINAL.test(error.code);
  const again = mayPass && element("div", { className: "row" }, button("Try again", retry, { id: "retry" }));
  const heading = error.side ? `${error.side}: ${title}` : title;
  return Object.assign(card("error", heading, parts, again), { role: "alert" });
}
