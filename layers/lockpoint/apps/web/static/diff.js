// What changes from one lockfile to another, and which findings that brings and ends.

import { ask, askForFile } from "./api.js";
import { contentOf, share } from "./content.js";
import { card, crateLink, element, table } from "./elements.js";
import { findingList, findingsCard } from "./findings.js";
import { count, day } from "./format.js";
import { verdictCard } from "./verdict.js";

const SIDES = ["Old file", "New file"];

// Reducing a side gives a .crate's text, and an error that is known to be this side's.
async function readSide(input, side, signal) {
  try {
    const content = await contentOf(input);
    const { kind, body } = content;
    if (kind === "recipe" || kind === "commit") {
      throw {
        title: "This cannot be compared",
        message: `A ${kind} does not list a lockfile's packages. Give the file.`,
      };
    }
    const [reduced, { link }] = await Promise.all([
      askForFile(kind === "encoded" ? "decode" : "reduce", body, signal),
      share(input, content, signal),
    ]);
    return { text: await (kind === "file" ? body : reduced).text(), link };
  } catch (error) {
    throw /^(invalid_|unknown_commit|too_large)/.test(error.code) || error.title ? { ...error, side } : error;
  }
}

function changeRow({ name, kind, old, new: now, old_source, new_source, published_at, via }) {
  const quiet = (text) => element("p", { className: "quiet" }, text);
  const source =
    old_source === new_source || !old || !now
      ? (new_source ?? old_source)
      : `${old_source ?? "crates.io"} → ${new_source ?? "crates.io"}`;
  const isElsewhere = (now ? new_source : old_source) !== undefined;
  return [
    [isElsewhere ? name : crateLink({ name }, name), via.length > 0 && quiet(`via ${via.join(" → ")}`)],
    [`${kind} `, element("code", {}, [...new Set([old, now])].filter(Boolean).join(" → ")), source && quiet(source)],
    published_at && element("span", { className: "quiet" }, "published ", day(published_at)),
  ];
}

export async function diffView(inputs, signal) {
  const [old, now] = await Promise.all(inputs.map((input, i) => readSide(input, SIDES[i], signal)));
  const diff = await ask("diff?at=head", JSON.stringify({ old: old.text, new: now.text }), signal);
  const { changes, findings, notices, fixed } = diff;
  const brings = `This change brings ${findings.length ? count(findings.length, "finding") : "no findings"}`;
  const title =
    changes.length || findings.length
      ? `${brings}${fixed.length ? `, and ends ${fixed.length}` : ""}`
      : "No package changes";
  return {
    summary: `${title}.`,
    links: [old.link, now.link],
    cards: [
      verdictCard(diff, { title, what: "the changed packages", hasLink: old.link && now.link }),
      findingsCard(diff, "Findings that it brings"),
      notices.length > 0 && card("notices", "Notices that it brings", findingList(notices)),
      fixed.length > 0 &&
        card("fixed", "Findings that it ends", findingList(fixed.map(({ fix, avoid, ...rest }) => rest))),
      changes.length > 0 &&
        card(
          "changes",
          count(changes.length, "change"),
          table(["Package", "Change", "New release"], changes.map(changeRow)),
        ),
    ],
  };
}
