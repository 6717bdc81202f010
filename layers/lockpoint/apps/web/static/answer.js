// The answers to a lockfile, a recipe and a commit. Each `look…` asks the API, and each `…View` draws the result.

import { ask, askForFile } from "./api.js";
import { arrivalsCard } from "./arrivals.js";
import { card, copyable, element, note, packageList, table, warning } from "./elements.js";
import { encodedCard } from "./encoded.js";
import { findingsCard } from "./findings.js";
import { count, label, moment } from "./format.js";
import { caveats, recipeCard } from "./recipe.js";

// A failed audit or encoding is shown in its own card, and does not hide the commit.
export async function lookUpFile(body, signal, word) {
  const answer = await ask("find?timeline=true", body, signal);
  const encoding = word || answer.input ? { encoded: word } : ask("encode", body, signal);
  const [audit, encoded] = await Promise.allSettled([ask("audit?at=head", body, signal), encoding]);
  return {
    answer,
    audit: audit.value,
    auditError: audit.reason,
    word: encoded.value?.encoded,
    encodeError: encoded.reason,
  };
}

export const lookUpEncoded = async (word, signal) => lookUpFile(await askForFile("decode", word, signal), signal, word);

export const lookUpCommit = (moment, signal) => ask(`commits/${encodeURIComponent(moment)}`, undefined, signal);

export async function lookUpRecipe(recipe, signal) {
  const shown = await ask("show", recipe, signal);
  return { ...(await lookUpCommit(shown.commit, signal)), recipe, pins: shown.pins.versions };
}

function commitCard({ commit, committed_at, exact, packages, decided_by, warnings, mirror, input }) {
  if (!commit) {
    return card("commit", "No commit", note("No package is from crates.io, so no commit matters."), warnings.map(warning));
  }
  const holds =
    input === "crate"
      ? "The crate has no lockfile, so this is the commit that published it"
      : `It holds the file's ${count(packages, "crates.io package")}`;
  const scope = mirror.complete ? "" : " Only the mirrored part of the history was searched.";
  return card(
    "commit",
    exact ? "Earliest index commit" : "Not exact: where the mirrored history starts",
    copyable("commit", commit),
    note(`Made ${moment(committed_at)}. ${holds}.${scope}`),
    exact && element("div", { id: "decided", className: "row" }, "Decided by", packageList(decided_by)),
    warnings.map(warning),
  );
}

function skippedCard(skipped) {
  const row = (each) => [label(each), element("code", {}, breakable(each.source))];
  const rows = skipped.filter((each) => each.source).map(row);
  const paths = skipped.filter((each) => !each.source).map(label);
  return card(
    "skipped",
    "Not from crates.io",
    rows.length > 0 && table(["Package", "Source"], rows),
    paths.length > 0 && element("p", { className: "rows quiet" }, `From a path: ${paths.join(", ")}.`),
  );
}

// A narrow screen breaks a URL after its punctuation rather than inside a name.
const breakable = (url) => url.split(/(?<=[/?#])(?!\/)/).flatMap((part) => [part, element("wbr")]);

export function fileView(result) {
  const { answer, audit } = result;
  const { commit, recipe, pins, yanked, skipped, warnings } = answer;
  const findings = audit ? count(audit.findings.length, "finding") : "not audited";
  return {
    summary: commit ? `Found commit ${commit.slice(0, 10)}, ${findings}.` : "No commit matters to this file.",
    cards: [
      commitCard(answer),
      commit && findingsCard(result, warnings),
      encodedCard(result),
      recipe && recipeCard({ recipe, pins, caveats: caveats(answer) }),
      commit && arrivalsCard(answer),
      yanked.length > 0 && card("yanked", "Already yanked at that commit", packageList(yanked)),
      skipped.length > 0 && skippedCard(skipped),
    ],
  };
}

export function commitView({ commit, committed_at, recipe, pins }) {
  return {
    summary: `Found commit ${commit.slice(0, 10)}.`,
    cards: [
      card("commit", "Index commit", copyable("commit", commit), note(`Made ${moment(committed_at)}.`)),
      recipe ? recipeCard({ recipe, pins }) : recipeCard({ recipe: commit, title: "Resolve as of this commit" }),
    ],
  };
}
