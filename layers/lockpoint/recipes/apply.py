"""The index as a recipe shows it to Cargo."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec
import orjson

from lockpoint.cargo.index_entry import Dependency, Release, parse_line
from lockpoint.cargo.semver import Version, parse_version
from lockpoint.history.cache import SizedCache
from lockpoint.recipes.recipe import CHECKSUM_DIGITS, Recipe, SolePin, VersionPin


def rank(version: Version) -> Version:
    """What decides which of two versions Cargo prefers. `+build` gives no rank."""
    return version._replace(build="") if version.build else version


class HiddenVersions:
    """What pins on some versions of one crate hide: in each compatible range, everything from the lowest pin up."""

    def __init__(self, pinned: Iterable[str] = ()) -> None:
        self._lowest: dict[tuple[int, ...], Version] = {}
        for version in sorted(filter(None, map(parse_version, pinned)), reverse=True):
            self._lowest[version.compatible_range] = rank(version)

    def __contains__(self, text: str) -> bool:
        version = parse_version(text) if self._lowest else None
        lowest = version and self._lowest.get(version.compatible_range)
        return bool(version and lowest and version >= lowest)


def _rewritten(raw: bytes, unyank: bool, narrowed: Mapping[tuple[str, str], str]) -> bytes:
    """`narrowed` gives a version for a crate and a requirement. Fields that lockpoint does not know are kept."""
    line = orjson.loads(raw)
    if unyank:
        line["yanked"] = False
    for fields in line.get("deps") or () if narrowed else ():
        try:
            dependency = msgspec.convert(fields, Dependency)
        except msgspec.ValidationError:  # in 2014 a dependency was a string
            continue
        if dependency.is_resolved_here and (version := narrowed.get((dependency.crate, dependency.req))):
            fields["req"] = "=" + version.partition("+")[0]
    return orjson.dumps(line)


def _pinned_lines(releases: list[Release | None], pins: frozenset[VersionPin]) -> set[int]:
    """The number of the line that each pin means. Of duplicates, that is the last one that fits."""
    chosen = {}
    for number, release in enumerate(releases):
        for checksum in ("", release.checksum[:CHECKSUM_DIGITS]) if release else ():
            if release and (pin := VersionPin(release.name, release.version, checksum)) in pins:
                chosen[pin] = number
    return set(chosen.values())


def apply_recipe(recipe: Recipe | None, crate: str, content: bytes) -> bytes:
    """The crate's index file with the recipe's pins. Nothing else changes, since a larger workspace may need it."""
    if recipe is None or (pins := recipe.pins_by_crate.get(crate)) is None:
        return content
    lines = [raw for raw in content.split(b"\n") if raw]
    releases = [parse_line(crate, raw, with_requirements=False) for raw in lines]
    pinned = _pinned_lines(releases, recipe.versions)
    hidden = HiddenVersions(pin.version for pin in pins.versions)
    narrowed: defaultdict[tuple[str, str], dict[tuple[str, str], str]] = defaultdict(dict)
    for edge in pins.edges:
        narrowed[edge.parent, edge.parent_version].setdefault((edge.name, edge.requirement), edge.version)
    shown = []
    for number, (raw, release) in enumerate(zip(lines, releases, strict=True)):
        if release is None:
            shown.append(raw)
        elif number in pinned or not (SolePin(release.name) in recipe.sole or release.version in hidden):
            edges = narrowed[release.name, release.version]
            unyank = number in pinned and release.yanked
            shown.append(_rewritten(raw, unyank, edges) if unyank or edges else raw)
    return b"".join(raw + b"\n" for raw in shown)


class AppliedRecipes:
    """`apply_recipe`, which keeps its results, since every build with a recipe asks for the same files."""

    def __init__(self) -> None:
        self._files = SizedCache[tuple[bytes, bytes]](32 << 20)  # before and after, by recipe and crate

    def file(self, text: str, recipe: Recipe | None, crate: str, content: bytes) -> bytes:
        """`text` is what `recipe` was parsed from."""
        if recipe is None or crate not in recipe.pins_by_crate:
            return content
        kept = self._files.get((text, crate))
        if kept is None or kept[0] != content:  # a repair can change a file
            kept = content, apply_recipe(recipe, crate, content)
            self._files.put((text, crate), kept, len(text) + sum(map(len, kept)))
        return kept[1]
