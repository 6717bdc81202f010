// What a visitor came for: whether anything is wrong, what to run, and how far the check reaches.

import { commandText, copyable, copyButton, element, note, prose, warning } from "./elements.js";
import { byGravity, wording } from "./findings.js";
import { commandLine, count, day, duration, moment } from "./format.js";

const STALE_SECONDS = 86400;
const NOTHING = "Nothing to check";

export const headline = ({ findings, packages }) =>
  findings.length ? count(findings.length, "finding") : packages === 0 ? NOTHING : "No findings";

function tally({ findings, notices = [] }) {
  const kinds = Map.groupBy(byGravity(findings), ({ kind }) => kind);
  const item = (className, text) => element("li", { className }, text);
  const items = [...kinds].map(([kind, all]) => item(wording(kind).tone, `${wording(kind).title} × ${all.length}`));
  if (notices.length) items.push(item("quiet", count(notices.length, "notice")));
  return items.length > 0 && element("ul", { className: "tally" }, items);
}

function planOf({ plan, findings }) {
  if (!plan || !findings.length) return null;
  if (!plan.commands.length) return element("p", { id: "plan" }, prose("No `cargo update` is known to help."));
  const [fixed, found] = [plan.fixes.length, findings.length];
  const lines = plan.commands.map(commandLine);
  const which = found === 1 ? "it" : fixed === found ? "them all" : `${fixed} of the ${found}`;
  return element(
    "div",
    { id: "plan" },
    element("p", {}, `To fix ${which}, run this in the lockfile's folder:`),
    copyable(
      "commands",
      lines.join("\n"),
      lines.map((line) => element("div", {}, commandText(line))),
    ),
  );
}

// Sentences about what this check could have missed.
function limits({ at, advisories }) {
  const age = (Date.now() - new Date(at)) / 1000;
  return [
    age > STALE_SECONDS &&
      `The mirror's head is ${duration(age)} old. Later releases, yanks and deletions are not known.`,
    !advisories && "No advisories were checked, so a vulnerable or malicious release would pass.",
  ].filter(Boolean);
}

function scope({ at, advisories, skipped = [] }, what) {
  const elsewhere = skipped.filter(({ source }) => source).length;
  return [
    `Checked ${what} against the index as of ${moment(at)}`,
    advisories ? `, and the advisories as of ${day(advisories.at)}.` : ".",
    elsewhere ? ` Not checked: ${count(elsewhere, "package")} from elsewhere.` : "",
  ].join("");
}

// For an audit, or for a diff with its own `title` and `what` it checked. Only a whole check of today is shown as good.
export function verdictCard(report, options) {
  const { findings, packages, warnings } = report;
  const { title = headline(report), what = count(packages, "crates.io package"), hasLink, more, jump } = options;
  const missed = limits(report);
  const isGrave = findings.some(({ kind }) => wording(kind).tone === "bad");
  const tone = isGrave ? "bad" : findings.length || missed.length || title === NOTHING ? "caution" : "good";
  return element(
    "section",
    { id: "verdict", className: `card is-${tone}` },
    element("h2", { className: tone }, title),
    tally(report),
    planOf(report),
    [...missed, ...warnings].map(warning),
    note(scope(report, what)),
    more && note(more),
    element(
      "div",
      { className: "row" },
      hasLink
        ? copyButton("link to this answer", () => location.href, "Copy a link")
        : note("No link could be made for this answer. Send the file itself."),
      jump,
    ),
  );
}
