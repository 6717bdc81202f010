// The answers to a file, a recipe and a commit.

import { ask } from "./api.js";
import { arrivalsCard } from "./arrivals.js";
import { share } from "./content.js";
import { button, card, copyable, element, note, packageList, table, warning } from "./elements.js";
import { encodedCard } from "./encoded.js";
import { explain } from "./error.js";
import { findingsCard, noticesCard } from "./findings.js";
import { count, label, moment } from "./format.js";
import { caveats, recipeCard } from "./recipe.js";
import { lookUpSources, sourcesCard, sourcesSummary } from "./sources.js";
import { headline, verdictCard } from "./verdict.js";

function commitCard({ commit, committed_at, exact, packages, decided_by, mirror, input }, warnings) {
  if (!commit) {
    return card(
      "commit",
      "No commit",
      note("No package is from crates.io, so no commit matters."),
      warnings.map(warning),
    );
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

function noCommitCard(error, { findings }) {
  const { title, parts } = explain(error);
  const culprits = new Set(error.packages?.map(label));
  const deleted = findings.filter((each) => each.kind === "removed" && culprits.has(label(each)));
  const said = deleted.map((each) => warning(`${label(each)} was deleted at ${moment(each.at)}.`));
  return card("no-commit", `No commit: ${title}`, said, parts);
}

// A narrow screen breaks a URL after its punctuation rather than inside a name.
const breakable = (url) => url.split(/(?<=[/?#])(?!\/)/).flatMap((part) => [part, element("wbr")]);

function skippedCard(skipped) {
  const row = (each) => [label(each), element("code", {}, breakable(each.source))];
  const rows = skipped.filter((each) => each.source).map(row);
  const paths = skipped.filter((each) => !each.source).map(label);
  return card(
    "skipped",
    "Not from crates.io, and not checked",
    rows.length > 0 && table(["Package", "Source"], rows),
    paths.length > 0 && element("p", { className: "quiet" }, `From a path: ${paths.join(", ")}.`),
  );
}

function notAuditedCard(error) {
  const { title, parts } = explain(error);
  return card("not-audited", `Not audited: ${title}`, parts);
}

// The audit and the search for the commit each stand alone, so that one's failure does not hide the other's answer.
export async function fileView(input, content, signal) {
  const outcome = (path) =>
    ask(path, content.body, signal).then(
      (reply) => [reply],
      (error) => [null, error],
    );
  const [[audit, auditError], [answer, findError], sources, shared] = await Promise.all([
    outcome("audit?at=head"),
    outcome("find?timeline=true"),
    lookUpSources(content.body, signal),
    share(input, content, signal),
  ]);
  if (!audit && !answer) throw auditError;
  const unsaid = answer?.warnings.filter((text) => !audit?.warnings.includes(text));
  const commit = answer ? commitCard(answer, unsaid) : noCommitCard(findError, audit);
  const jump = audit?.findings.length > 3 && button("Go to the commit", () => commit.scrollIntoView());
  const { skipped } = audit ?? answer;
  return {
    summary: `${audit ? headline(audit) : "Not audited"}. ${answer?.commit ? `Commit ${answer.commit.slice(0, 10)}` : "No commit"}.`,
    links: [shared.link],
    cards: [
      audit
        ? verdictCard(audit, { hasLink: shared.link, more: sources && sourcesSummary(sources), jump })
        : notAuditedCard(auditError),
      audit && [findingsCard(audit), noticesCard(audit)],
      sources && sourcesCard(sources),
      commit,
      (shared.encoded || (answer && !answer.input)) && encodedCard(shared),
      answer?.recipe && recipeCard({ recipe: answer.recipe, pins: answer.pins, caveats: caveats(answer) }),
      answer?.commit && arrivalsCard(answer),
      answer?.yanked.length > 0 && card("yanked", "Already yanked at that commit", packageList(answer.yanked)),
      skipped.length > 0 && skippedCard(skipped),
    ],
  };
}

export async function commitView({ kind, body }, signal) {
  const shown = kind === "recipe" && (await ask("show", body, signal));
  const { commit, committed_at } = await ask(`commits/${encodeURIComponent(shown.commit ?? body)}`, undefined, signal);
  return {
    summary: `Commit ${commit.slice(0, 10)}.`,
    links: [body],
    cards: [
      card("commit", "Index commit", copyable("commit", commit), note(`Made ${moment(committed_at)}.`)),
      recipeCard(
        shown ? { recipe: body, pins: shown.pins.versions } : { recipe: commit, title: "Resolve as of this commit" },
      ),
    ],
  };
}
