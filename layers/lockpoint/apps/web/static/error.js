// An error, with what a visitor can do about it.

import { $, details, element, packageList, prose } from "./elements.js";
import { count } from "./format.js";

const LISTED_OPENLY = 12;
const ASK_GIT = "`lockpoint find --direct Cargo.lock` asks the index's git history itself, and needs no mirror.";
const NEWER = {
  title: "This lockfile may be newer than the mirror",
  advice: `If it is new, try again after the mirror's next sync. Or run lockpoint yourself: ${ASK_GIT}`,
};
const EXPLANATIONS = {
  unknown_version: NEWER,
  mirror_behind: { title: "The mirror is not that far yet", advice: "Try again after the mirror's next sync." },
  mirror_empty: { title: "The mirror is empty", advice: `Try again once it has filled. Until then, ${ASK_GIT}` },
  store_unavailable: { title: "The mirror cannot be read", advice: "Try again, or tell whoever runs this lockpoint." },
  unknown_commit: { title: "The mirror does not hold that commit" },
  checksum_mismatch: { title: "A checksum is not the index's" },
  never_together: { title: "These versions were never in the index together" },
  invalid_lockfile: { title: "This cannot be read as a lockfile" },
  invalid_recipe: { title: "This recipe or encoded lockfile cannot be read" },
};

export function showError({ code, message, packages = [] }) {
  const { title, advice } = EXPLANATIONS[code] ?? { title: code?.replaceAll?.("_", " ") ?? "No answer" };
  const said = element("p", { className: "message" }, prose(message));
  const culprits = packages.length > 0 && packageList(packages);
  const specifics =
    packages.length > LISTED_OPENLY ? details(`Show ${count(packages.length, "package")}`, said, culprits) : [said, culprits];
  const parts = [element("h2", {}, title), advice && element("p", { className: "advice" }, prose(advice)), specifics];
  $("error").replaceChildren(...parts.flat().filter(Boolean));
  $("error").hidden = false;
}
