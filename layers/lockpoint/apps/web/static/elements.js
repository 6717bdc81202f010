// The pieces that every view is built from. Strings become text nodes, so no input is ever read as markup.

import { fragment } from "./address.js";
import { count, label, moment } from "./format.js";

const LISTED_OPENLY = 12;

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

// The API's messages put code between backticks.
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? element("code", {}, part) : part));

export const card = (id, title, ...children) =>
  element("section", { id, className: "card" }, element("h2", {}, title), ...children);
export const note = (text) => element("p", { className: "quiet" }, prose(text));
export const warning = (text) => element("p", { className: "warning" }, prose(text));
export const details = (summary, ...children) => element("details", {}, element("summary", {}, summary), ...children);

const link = (kind, value, text) => element("a", { href: fragment(kind, value) }, text);
export const crateLink = (each, text = label(each)) => link("crate", each.name, text);
export const commitLink = (commit) =>
  element("code", { className: "whole" }, link("commit", commit, commit.slice(0, 10)));

// Links to the first of `urls` that is http(s), or else is only text. A new tab, since leaving would lose the token.
export function outsideLink(text, ...urls) {
  const href = urls.find((url) => /^https?:\/\//.test(url));
  return href ? element("a", { href, target: "_blank", rel: "noreferrer" }, text) : text;
}

export const button = (text, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, text);

// A narrow screen may put the time under the date, but breaks neither.
export function time(at) {
  const [date, clock] = moment(at)
    .split(" ")
    .map((part) => element("span", { className: "whole" }, part));
  return element("time", { dateTime: at }, date, " ", clock);
}

export function packageList(packages) {
  const list = element(
    "ul",
    { className: "packages" },
    packages.map((each) => element("li", {}, crateLink(each))),
  );
  return packages.length > LISTED_OPENLY ? details(`Show ${count(packages.length, "package")}`, list) : list;
}

export function table(headings, rows) {
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  const body = element(
    "tbody",
    {},
    rows.map((cells) => row("td", cells)),
  );
  return element("table", {}, element("thead", {}, row("th", headings)), body);
}

export function announce(text) {
  $("progress").textContent = text;
}

// A page on plain HTTP has no clipboard, so the button then selects `shown`, for the visitor to copy.
export function copyButton(what, text, caption = "Copy", shown = null) {
  const copy = button(caption, null, { ariaLabel: `Copy the ${what}` });
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text());
      copy.textContent = "Copied";
    } catch {
      if (shown) getSelection().selectAllChildren(shown);
      copy.textContent = shown ? "Selected" : "Use the address bar";
    }
    announce(`${copy.textContent}: the ${what}.`);
    setTimeout(() => (copy.textContent = caption), 2000);
  };
  return copy;
}

// A narrow screen breaks a command between its arguments, and never after a hyphen.
export const commandText = (line) =>
  line.split(/( )/).map((part) => (part === " " ? part : element("span", { className: "argument" }, part)));

export function copyable(what, text, content = text) {
  const shown = element("pre", {}, content);
  return element(
    "div",
    { className: "copyable" },
    shown,
    copyButton(what, () => text, "Copy", shown),
  );
}
