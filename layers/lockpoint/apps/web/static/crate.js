// A crate's advisories, and its history as a timeline.

import { ask } from "./api.js";
import { card, commitLink, element, note, prose, time, warning } from "./elements.js";
import { advisoryLines, byGravity, kindLabel, patchedIn, wording } from "./findings.js";
import { count, day, duration, moment } from "./format.js";

const WORDING = { present: "was already there", removed: "deleted", replaced: "replaced, with another checksum" };
const TONES = { yanked: "caution", removed: "bad", replaced: "bad" };
// The event that starts the state which an event ends.
const STARTS = { unyanked: ["yanked"], removed: ["published", "present"] };

async function lookUp(text, signal) {
  const [name, version] = text
    .trim()
    .split(/[@\s]+/)
    .map(encodeURIComponent);
  if (!/^[\w-]+$/.test(name)) {
    throw { title: "This is not a crate's name", message: "A crate's name has only letters, digits, `-` and `_`." };
  }
  try {
    return await ask(`crates/${name}${version ? `?version=${version}` : ""}`, undefined, signal);
  } catch (error) {
    if (error.code !== "unknown_version") throw error;
    const packages = error.packages.map(({ name }) => ({ name, version: "(all versions)" }));
    throw { ...error, packages, title: "The mirror has no such version" };
  }
}

function lasted(event, events, position) {
  const kinds = STARTS[event.event];
  const starts = (each, i) => i < position && each.version === event.version && kinds.includes(each.event);
  const start = kinds && events.findLast(starts);
  if (!start) return null;
  const seconds = (Date.parse(event.at) - Date.parse(start.at)) / 1000;
  return ` after ${start.exact === false ? "at least " : ""}${duration(seconds)}`;
}

function entry(event, position, events, advisories) {
  const what = element("span", { className: TONES[event.event] ?? "" }, WORDING[event.event] ?? event.event);
  const bound = event.exact === false && event.event !== "present" && " by then";
  const affecting = advisories.filter((each) => !each.withdrawn_at && each.affects.includes(event.version));
  const kinds = ["published", "present"].includes(event.event)
    ? new Set(byGravity(affecting).map(({ kind }) => kind))
    : [];
  const marks = [...kinds].map((kind) => [
    " ",
    element("span", { className: `mark ${wording(kind).tone}` }, wording(kind).title),
  ]);
  return element(
    "li",
    { className: event.event },
    element("span", {}, element("code", {}, event.version), " ", what, bound, lasted(event, events, position), marks),
    element("span", { className: "quiet" }, time(event.at), " ", commitLink(event.commit)),
  );
}

function advisoryEntry(advisory) {
  const { kind, at, withdrawn_at, affects, patched } = advisory;
  const facts = [
    at && `Known since ${day(at)}.`,
    !withdrawn_at && `Affects ${count(affects.length, "listed version")}.`,
    !withdrawn_at && (patched.length ? `${patchedIn(advisory)}.` : "No release is patched."),
  ];
  const state = withdrawn_at
    ? element("strong", { className: "quiet" }, `Withdrawn on ${day(withdrawn_at)}`)
    : kindLabel(kind);
  return element(
    "li",
    {},
    element("div", {}, state, advisoryLines(advisory), element("p", {}, prose(facts.filter(Boolean).join(" ")))),
  );
}

function advisoriesCard(advisories) {
  if (!advisories) return card("advisories", "Advisories", note("No advisories were checked."));
  if (!advisories.length) return card("advisories", "Advisories", note("None is known."));
  const sorted = byGravity(advisories).sort((a, b) => Boolean(a.withdrawn_at) - Boolean(b.withdrawn_at));
  return card("advisories", "Advisories", element("ul", { className: "advisories" }, sorted.map(advisoryEntry)));
}

export async function crateView(text, signal) {
  const { name, events, advisories, mirror, warnings } = await lookUp(text, signal);
  const versions = count(new Set(events.map(({ version }) => version)).size, "version");
  const entries = events.map((event, position) => entry(event, position, events, advisories ?? []));
  return {
    summary: `The history of ${name}: ${count(events.length, "event")}.`,
    cards: [
      element("h2", { id: "crate-name" }, name),
      advisoriesCard(advisories),
      card(
        "history",
        "History",
        note(`${versions}, newest event first. Nothing is known after the mirror's head at ${moment(mirror.head_at)}.`),
        warnings.map(warning),
        element("ol", { className: "events" }, entries.reverse()),
      ),
    ],
  };
}
