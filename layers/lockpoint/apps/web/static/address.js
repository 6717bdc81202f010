// A state as the fragment of an address, and back. A fragment never reaches a server's log.
//
//   #crate=  #commit=  #recipe=    The text itself.
//   #word=  #packages=             An input's link: its encoded lockfile, or else its list of packages, compressed.
//   #old=…&new=…                   The links of two inputs.

import { kindOf } from "./text.js";

const MAX_LINK = 500_000; // browsers take an address of a million characters, and one may hold two links
const MAX_UNPACKED = 16 << 20;
const KEYS = { encoded: "word", recipe: "recipe", commit: "commit" };

export const BLANK = { text: "" };

export const fragment = (kind, value) => `#${kind}=${encodeURIComponent(value)}`;

// Empty for a state that no address can stand for.
export function addressOf({ inputs, crate, asked }) {
  if (!asked) return "";
  if (crate) return fragment("crate", crate);
  const [{ text = "", link }, second] = inputs;
  if (second) return link && second.link ? `#${new URLSearchParams({ old: link, new: second.link })}` : "";
  const key = KEYS[kindOf(link ?? text)] ?? (link && "packages");
  return key ? fragment(key, link ?? text) : "";
}

const linked = (link) => (kindOf(link) === "encoded" ? { text: link, link } : { name: "Packages from a link", link });

export function stateAt(hash) {
  const named = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  const text = named.word || named.recipe || named.commit;
  if (named.crate) return { inputs: [BLANK], crate: named.crate, asked: true };
  if (named.old && named.new) return { inputs: [linked(named.old), linked(named.new)], asked: true };
  if (named.packages) return { inputs: [linked(named.packages)], asked: true };
  return text ? { inputs: [{ text }], asked: true } : { inputs: [BLANK], asked: false };
}

const piped = (blob, ...steps) => new Response(steps.reduce((stream, step) => stream.pipeThrough(step), blob.stream()));

// Undefined if the link would be too long.
export async function pack(blob) {
  const bytes = new Uint8Array(await piped(blob, new CompressionStream("deflate")).arrayBuffer());
  const digits = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return digits.length > MAX_LINK ? undefined : digits.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export async function unpack(link) {
  let size = 0;
  const limit = new TransformStream({
    transform: (chunk, stream) => ((size += chunk.length) > MAX_UNPACKED ? stream.error() : stream.enqueue(chunk)),
  });
  try {
    const bytes = Uint8Array.from(atob(link.replaceAll("-", "+").replaceAll("_", "/")), (each) => each.charCodeAt(0));
    return new Blob([await piped(new Blob([bytes]), new DecompressionStream("deflate"), limit).arrayBuffer()]);
  } catch {
    throw { title: "This link cannot be read", message: "It is cut short or mistyped. Copy all of it again." };
  }
}
