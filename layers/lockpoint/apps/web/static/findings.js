// What has happened to a lockfile's versions since it was written.

import { card, commitLink, crateLink, element, note, table, time, warning } from "./elements.js";
import { count, duration, moment } from "./format.js";
import { KINDS } from "./kinds.js"; // the server writes this module from its own table

const STALE_SECONDS = 86400;
const ORDER = Object.keys(KINDS);

function row(finding) {
  const { kind, commit, at, exact, via, checksums, advisory, fix } = finding;
  const checksum = (title, value) => element("p", { className: "quiet" }, `${title} `, element("code", {}, value));
  return [
    [crateLink(finding), via.length > 0 && element("p", { className: "quiet" }, `via ${via.join(" → ")}`)],
    [
      element("span", { className: KINDS[kind]?.grave === false ? "caution" : "bad" }, KINDS[kind]?.title ?? kind),
      advisory && element("p", { className: "quiet" }, `${advisory.id}: ${advisory.title} ${advisory.url ?? ""}`),
      fix?.command && element("p", { className: "quiet" }, element("code", {}, fix.command.join(" "))),
      checksums && [checksum("Locked", checksums.locked), checksum("Index", checksums.index.at(-1))],
    ],
    at && [exact === false && "By ", time(at), " ", commit && commitLink(commit)],
  ];
}

// `said` holds the warnings that the page already shows.
export function findingsCard({ audit, auditError }, said) {
  if (!audit) return card("findings", "Not audited", warning(auditError.message));
  const { findings, packages, at, warnings, advisories } = audit;
  const sorted = findings.toSorted((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind));
  const age = (Date.now() - new Date(at)) / 1000;
  const checked = `${count(packages, "crates.io package")}, as of the mirror's head at ${moment(at)}, ${duration(age)} ago`;
  return card(
    "findings",
    findings.length ? count(findings.length, "finding") : "No findings",
    age > STALE_SECONDS && warning(`The mirror's head is ${duration(age)} old. Nothing that happened since is known.`),
    findings.length > 0 && table(["Package", "What happened", "When"], sorted.map(row)),
    note(findings.length ? `Checked ${checked}.` : `Nothing is yanked, deleted or replaced among ${checked}.`),
    !advisories && note("This mirror has no advisories, so vulnerabilities were not checked."),
    warnings.filter((text) => !said.includes(text)).map(warning),
  );
}
