// Whether the locked releases match their repositories, on a stack that checks that.

import { ask } from "./api.js";
import { card, crateLink, details, element, note, outsideLink, packageList, prose, warning } from "./elements.js";
import { count } from "./format.js";

const MATCHING = ["identical", "same_contents", "equivalent"];
const REASONS = {
  no_repository: "It names no repository.",
  repository_gone: "Its repository is gone.",
  no_revision: "No revision of its repository could be found for it.",
  revision_not_in_repository: "Its revision is on no branch or tag of its repository.",
  too_large: "It is too large to compare.",
};
const WORDINGS = {
  different: ["bad", "Differs from its repository"],
  unverified: ["caution", "No source to compare with"],
};

// Null if this lockpoint checks no sources.
export const lookUpSources = (body, signal) =>
  ask("sources", body, signal).catch((error) => (error.code === "not_found" ? null : { error }));

const matches = ({ verdict }) => MATCHING.includes(verdict);

// One sentence, in which a release that was never compared does not pass for one that matches.
export function sourcesSummary({ verdicts, unchecked, error }) {
  if (error) return "The verdicts about sources could not be read.";
  const having = (test, what) => verdicts.some(test) && `${verdicts.filter(test).length} ${what}`;
  const parts = [
    having(matches, "matching"),
    having(({ verdict }) => verdict === "different", "different"),
    having((each) => !matches(each) && each.verdict !== "different", "unverified"),
    unchecked.length && `${unchecked.length} not checked`,
  ];
  return `Sources: ${parts.filter(Boolean).join(", ") || "none to check"}.`;
}

function entry(each) {
  const {
    name,
    version,
    verdict,
    reason,
    repository,
    revision,
    differences,
    manifest_keys = [],
    explanations = [],
  } = each;
  const [className, title] = matches(each)
    ? ["good", "Matches its repository"]
    : (WORDINGS[verdict] ?? ["bad", verdict]);
  const listed = (what, names) => names.length > 0 && element("p", {}, what, element("code", {}, names.join(", ")));
  return element(
    "li",
    {},
    element("div", { className: "package" }, crateLink(each)),
    element(
      "div",
      {},
      element("strong", { className }, title),
      reason && `: ${REASONS[reason] ?? reason}`,
      listed("Files: ", differences),
      listed("Keys of Cargo.toml: ", manifest_keys),
      explanations.map((text) => element("p", {}, prose(text))),
      repository &&
        element(
          "p",
          { className: "quiet small" },
          outsideLink(repository, repository),
          revision && ` at ${revision.slice(0, 10)}`,
        ),
      verdict === "different" && note(`\`lockpoint rebuild ${name}@${version}\` shows the differences.`),
    ),
  );
}

export function sourcesCard({ verdicts, unchecked, error }) {
  if (error) return card("sources", "Sources", warning(`The verdicts could not be read. ${error.message}`));
  const list = (some) => element("ul", { className: "findings" }, some.map(entry));
  const good = verdicts.filter(matches);
  const others = verdicts
    .filter((each) => !matches(each))
    .sort((a, b) => (a.verdict === "unverified") - (b.verdict === "unverified"));
  return card(
    "sources",
    "Is each release the code in its repository?",
    others.length > 0 && list(others),
    good.length > 0 && details(`Show ${count(good.length, "matching release")}`, list(good)),
    unchecked.length > 0 && [
      note(
        `Not checked: ${count(unchecked.length, "release")}. This lockpoint compares only the releases in the files that it watches.`,
      ),
      packageList(unchecked),
    ],
  );
}
