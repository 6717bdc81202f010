// When a lockfile's versions were published: a chart, and the same as a list.

import { card, crateLink, details, element, note, table, time } from "./elements.js";
import { count, day, duration, label } from "./format.js";

const BARS = 60;
const NAMED_IN_TOOLTIP = 12;

function chart(arrivals, deciding) {
  const [last, first] = [arrivals[0], arrivals.at(-1)].map(({ at }) => Date.parse(at));
  const bins = Array.from({ length: BARS }, () => []);
  for (const each of arrivals) {
    const share = last > first ? (Date.parse(each.at) - first) / (last - first) : 1;
    bins[Math.min(Math.floor(share * BARS), BARS - 1)].push(each);
  }
  const most = Math.max(...bins.map((bin) => bin.length));
  const bars = bins.map((bin) => {
    const named = bin.slice(0, NAMED_IN_TOOLTIP).map((each) => `${day(each.at)}  ${label(each)}`);
    const bar = element("div", { title: [count(bin.length, "version"), ...named].join("\n") });
    bar.classList.toggle(
      "deciding",
      bin.some((each) => deciding.has(label(each))),
    );
    bar.style.height = bin.length ? `max(3px, ${(100 * bin.length) / most}%)` : "0";
    return bar;
  });
  const ticks = last > first ? [day(first), day((first + last) / 2), day(last)] : ["", day(last)];
  const width = last > first ? `within about ${duration((last - first) / 1000 / BARS)}` : "together";
  const spans = (className, texts) =>
    element(
      "div",
      { className },
      texts.map((text) => element("span", {}, text)),
    );
  const ariaLabel = `${count(arrivals.length, "version")} appeared from ${day(first)} to ${day(last)}`;
  return [
    element(
      "div",
      { className: "chart" },
      spans("scale quiet", [String(most), "0"]),
      element("div", { className: "bars", role: "img", ariaLabel }, bars),
      spans("axis quiet", ticks),
    ),
    spans("key quiet", [`Versions that appeared ${width}`, "Includes the version that decided the commit"]),
  ];
}

export function arrivalsCard({ timeline, decided_by }) {
  const arrivals = timeline.filter(({ at }) => at).sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  const older = timeline.filter(({ at }) => !at);
  const row = (each) => [crateLink(each), each.at ? time(each.at) : "Before the mirrored history"];
  return card(
    "timeline",
    "When the locked versions appeared",
    arrivals.length > 0 && chart(arrivals, new Set(decided_by.map(label))),
    older.length > 0 && note(`Not drawn: ${count(older.length, "version")} from before the mirrored history starts.`),
    details(
      `List ${count(timeline.length, "version")}, newest first`,
      table(["Package", "Appeared"], [...arrivals, ...older].map(row)),
    ),
  );
}
