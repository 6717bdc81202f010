// Numbers, times and names as the page writes them.

const UNITS = [
  [86400, "day"],
  [3600, "hour"],
  [60, "minute"],
];

export const label = ({ name, version }) => `${name} ${version}`;
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
export const day = (time) => moment(time).slice(0, 10);

const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);
export const commandLine = (words) => words.map(quoted).join(" ");

export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "second"];
  return count(Math.floor(Math.max(seconds, 0) / size), unit);
}
