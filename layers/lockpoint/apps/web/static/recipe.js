// A recipe: its pins, and how to have Cargo resolve from it.

import { BASE_URL, hasToken } from "./api.js";
import { card, copyable, crateLink, details, note, table, warning } from "./elements.js";
import { commandLine, count } from "./format.js";

const MAX_URL = 7999; // as in query_routes.py
const UNPROVEN =
  "This can fail, as with another Cargo or a changed manifest, and then writes nothing. " +
  "Before you delete a lockfile, prove its recipe with `lockpoint verify`.";
const REASONS = {
  superseded: (by) => `Cargo would take ${by}`,
  yanked: () => "It was yanked at that commit",
  edge: (by) => `A wide requirement would take ${by}`,
  duplicate: () => "The index lists it more than once",
};

// A command line that asks this lockpoint.
function command(what, ...words) {
  return [
    copyable(what, commandLine(["lockpoint", ...words, "--url", BASE_URL])),
    hasToken() && note("The command reads this lockpoint's token from `LOCKPOINT_TOKEN`."),
  ];
}

function cargoConfiguration(recipe) {
  const index = `sparse+${BASE_URL}/index/${recipe}/`;
  if (index.length > MAX_URL) return null;
  const text = `[source.crates-io]
replace-with = "lockpoint"

[registries.lockpoint]
index = "${index}"
credential-provider = "cargo:token"
`;
  const login = "If this lockpoint's index needs the token, also run `cargo login --registry lockpoint`.";
  const folded = details(
    "Or point Cargo itself at this index",
    copyable("Cargo configuration", text),
    note(`Put this in \`.cargo/config.toml\`. It needs Cargo 1.68 or later. ${login}`),
  );
  return Object.assign(folded, { id: "cargo" });
}

// What `find` cannot know from a lockfile alone.
export function caveats({ pins, skipped }) {
  const wide = pins.some(({ reason }) => reason === "edge");
  const git = skipped.some(({ source }) => source?.startsWith("git+"));
  const registry = skipped.some(({ source }) => source && !source.startsWith("git+"));
  return [
    wide && "Some requirements here accept several of the locked versions, so Cargo may pair them differently.",
    git && "The recipe holds the commits of the git dependencies, but Cargo must still reach their repositories.",
    registry && "The recipe holds the versions from other registries, but Cargo must still reach those registries.",
  ].filter(Boolean);
}

export function recipeCard({ recipe, title = "Recipe", pins = [], caveats = [] }) {
  const reason = ({ reason, by }) => REASONS[reason]?.(by) ?? "The recipe names it";
  const pinned = details(
    `${count(pins.length, "pin")}: versions that Cargo would not pick by itself`,
    table(
      ["Package", "Why"],
      pins.map((pin) => [crateLink(pin), reason(pin)]),
    ),
  );
  const isRecipe = recipe.startsWith("lp"); // and not a bare commit
  return card(
    "recipe",
    title,
    isRecipe && copyable("recipe", recipe),
    note("In the project's folder, this has Cargo resolve the lockfile against the index as it was then:"),
    command("restore command", "restore", recipe),
    isRecipe && note(UNPROVEN),
    caveats.map(warning),
    pins.length > 0 && Object.assign(pinned, { id: "pins" }),
    cargoConfiguration(recipe),
  );
}
