// What the API is sent for an input, and the link that lets someone else send the same.

import { pack, unpack } from "./address.js";
import { ask, askForFile } from "./api.js";
import { kindOf, tidy } from "./text.js";

const MAX_ENCODED = 2 << 20;

// `kind` is that of `kindOf`, or else `crate_file` or `file`. `body` is the text itself, or a file's Blob.
export async function contentOf({ text, bytes, link, problem }) {
  if (problem) throw { title: "Nothing was checked", message: problem };
  if (bytes?.[0] === 0x1f) return { kind: "crate_file", body: new Blob([bytes]) };
  if (text === undefined && !bytes) return { kind: "file", body: await unpack(link) };
  const named = text ?? (bytes.length > MAX_ENCODED ? "" : tidy(new TextDecoder().decode(bytes)));
  const kind = kindOf(named);
  if (kind === "link") {
    const message = "The page fetches nothing from other addresses. Paste the file's text, or choose the file.";
    throw { title: "This is not a link to an answer", message };
  }
  return kind && kind !== "crate" ? { kind, body: named } : { kind: "file", body: new Blob([text ?? bytes]) };
}

// The input's `encoded` lockfile or the `encodeError`, and its `link`, if it can have one.
export async function share({ link }, { kind, body }, signal) {
  if (kind === "encoded") return { encoded: body, link: body };
  const { encoded, encodeError } = await ask("encode", body, signal).catch((encodeError) => ({ encodeError }));
  // A .crate's own release can have findings too, and its lockfile does not name that.
  if (encoded && kind === "file") return { encoded, link: link ?? encoded };
  link ??= await askForFile("reduce", body, signal).then(pack, () => undefined);
  return { encoded, encodeError, link };
}
