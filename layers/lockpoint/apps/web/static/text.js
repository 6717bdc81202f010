// What a visitor's text is, once the marks that mail and chat put around it are gone.

const KINDS = {
  encoded: /^lk\d+_\S*$/,
  recipe: /^lp\d+_\S*$/,
  commit: /^([0-9a-f]{7,40}|\d{4}-\d\d-\d\d(T\S+)?)$/i,
  link: /^(https?:\/\/|#(word|packages|old|recipe|commit|crate)=)\S*$/,
  crate: /^[a-z][\w-]*(@\S+)?$/i,
};
const FENCED = /^\s*```(?:[a-z]*\r?\n)?([^`]*)```\s*$/;
const WRAPPED = /^(l[kp]\d+_|https?:\/\/)/;

// Undefined for any other text, such as a file's.
export const kindOf = (text) => Object.keys(KINDS).find((kind) => KINDS[kind].test(text));

// A file's text stays as it is, to the byte, unless it is in a block of code.
export function tidy(text) {
  const unfenced = text.match(FENCED)?.[1] ?? text;
  const lines = unfenced.split("\n").map((line) => line.replace(/^[\s>]+/, "").trimEnd());
  const bare = lines
    .join("\n")
    .trim()
    .replace(/^[`"'<]+/, "")
    .replace(/(?<![`"'>])[`"'>]+$/, "");
  const isOne = WRAPPED.test(bare) && !/\nl[kp]\d+_/.test(bare); // the API has an error for several
  const joined = isOne ? bare.replace(/\s/g, "") : bare;
  return kindOf(joined) ? joined : unfenced;
}
