// Findings and notices, package by package, each with its fix.

import {
  card,
  commandText,
  commitLink,
  crateLink,
  details,
  element,
  note,
  outsideLink,
  packageList,
  prose,
  time,
  warning,
} from "./elements.js";
import { commandLine, count, label } from "./format.js";
import { KINDS } from "./kinds.js"; // the server writes this module from its own table

const ORDER = Object.keys(KINDS);
const MAX_UNKNOWN = 3; // more such packages share one entry, so that they cannot bury the others

// A kind that this page does not know counts as grave.
export function wording(kind) {
  const { title = kind, grave = true, when = "since", is_notice, has_fix } = ORDER.includes(kind) ? KINDS[kind] : {};
  return { title, when, tone: grave ? "bad" : "caution", expectsFix: has_fix && !is_notice };
}

export const byGravity = (findings) => findings.toSorted((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind));

export const kindLabel = (kind) => element("strong", { className: wording(kind).tone }, wording(kind).title);

// Its own address, which some licences require to be shown, or else RustSec's page.
export function advisoryLines({ id, title, url, aliases }) {
  const rustsec = id.startsWith("RUSTSEC-") && `https://rustsec.org/advisories/${encodeURIComponent(id)}.html`;
  const names = [
    outsideLink(id, url, rustsec),
    aliases.map((alias) => [" · ", element("span", { className: "whole" }, alias)]),
  ];
  return [title && [": ", prose(title)], element("p", { className: "quiet small" }, names)];
}

export const patchedIn = ({ patched }) => `Patched in ${patched.map((range) => `\`${range}\``).join(" or ")}`;

const fact = (title, ...value) => element("p", { className: "quiet small" }, `${title} `, element("code", {}, value));

function problem({ kind, commit, at, exact, checksums, advisory, source, reasons = [], differences = [], avoid }) {
  const when = !advisory && at && [` ${wording(kind).when} `, time(at), exact === false && " or earlier"];
  return element(
    "div",
    { className: "problem" },
    kindLabel(kind),
    advisory && advisoryLines(advisory),
    when && element("span", { className: "quiet" }, when, commit && [" ", commitLink(commit)]),
    checksums && [fact("Locked", checksums.locked), fact("Index", checksums.index.at(-1))],
    source && fact("Source", source),
    differences.length > 0 && fact("In", differences.join(", ")),
    reasons.map((reason) => element("p", {}, prose(reason))),
    avoid &&
      warning(
        `Do not run a plain \`cargo update\`: ${avoid.version} looks like a takeover. ${avoid.reasons.join(" ")}`,
      ),
  );
}

function blocker({ name, version, requires, dependency, first_allowing }) {
  if (!requires) return note(`${name} ${version} holds it back, unless its Cargo.toml allows that version.`);
  const required = [dependency, requires].filter(Boolean).join(" ");
  const wayOut = first_allowing ? `Its ${first_allowing} allows the fix.` : "No later release of it allows the fix.";
  return note(`${name} ${version} requires \`${required}\`. ${wayOut}`);
}

function remedy({ fix, kind, advisory }) {
  if (fix?.command)
    return element("p", { className: "fix" }, "Fix: ", element("code", {}, commandText(commandLine(fix.command))));
  if (fix) {
    const reach = element("p", {}, prose(`Fixed in ${fix.version}, which \`cargo update\` cannot reach.`));
    return element("div", { className: "fix" }, reach, fix.blocked_by.map(blocker));
  }
  if (fix === undefined || !wording(kind).expectsFix) return null;
  const said = advisory?.patched.length
    ? `${patchedIn(advisory)}, but the index has no such release, or none that is three days old and free of findings.`
    : advisory
      ? "No release fixes it."
      : "No other release is three days old and free of findings.";
  return element("p", { className: "fix" }, prose(said));
}

// A fix that several findings in a row share is given once, after the last of them.
function entry(findings) {
  const [{ via = [] }] = findings;
  const remedies = findings.map(remedy);
  const isShared = (i) => remedies[i]?.textContent === remedies[i + 1]?.textContent;
  return element(
    "li",
    {},
    element("div", { className: "package" }, crateLink(findings[0]), via.length > 0 && note(`via ${via.join(" → ")}`)),
    element(
      "div",
      { className: "problems" },
      findings.map((each, i) => [problem(each), !isShared(i) && remedies[i]]),
    ),
  );
}

export function findingList(findings) {
  const unknown = findings.filter(({ kind }) => kind === "unknown");
  const together = unknown.length > MAX_UNKNOWN;
  const singly = together ? findings.filter(({ kind }) => kind !== "unknown") : findings;
  return element(
    "ul",
    { className: "findings" },
    [...Map.groupBy(byGravity(singly), label).values()].map(entry),
    together && element("li", {}, kindLabel("unknown"), packageList(unknown)),
  );
}

export const findingsCard = ({ findings }, title = "Findings") =>
  findings.length > 0 && card("findings", title, findingList(findings));

export const noticesCard = ({ notices = [] }) =>
  notices.length > 0 &&
  card(
    "notices",
    "Notices, which fail no audit",
    details(`Show ${count(notices.length, "notice")}`, findingList(notices)),
  );
