"""Whether a recent release looks like a takeover, from what the index alone shows. docs/reviewing.md has the rule."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, takewhile
from typing import NamedTuple

from lockpoint.cargo.features import enabled_by
from lockpoint.cargo.lookalikes import KnownNames, are_related
from lockpoint.errors import first_few
from lockpoint.fixes.releases import IndexRelease, Releases
from lockpoint.queries.ages import Ages
from lockpoint.queries.moment import Moment
from lockpoint.text import duration
from lockpoint.times import DAY

# Yanking the good versions is how an attacker moves people to a bad one, so a fix is never younger than this.
SETTLING_SECONDS = 3 * DAY
RECENT_SECONDS = 30 * DAY
QUIET_SECONDS = 180 * DAY


class Sign(NamedTuple):
    kind: str
    sentence: str
    is_enough: bool  # otherwise honest releases often have it, and it takes a sign of another kind too


class Suspicion(NamedTuple):
    is_suspicious: bool
    reasons: list[str]  # a release that is not suspicious may still have some


class Suspicions:
    """Judges releases for a project that uses the crates `names`. Ask through `releases.complete` with `sources`."""

    def __init__(self, moment: Moment, sources: list[Releases], names: Iterable[str]) -> None:
        self._moment, self._releases, self._names = moment, sources[0], names
        self.recent = Ages(moment, RECENT_SECONDS, sources)
        self._settling, self._quiet = Ages(moment, SETTLING_SECONDS, sources), Ages(moment, QUIET_SECONDS, sources)

    @cached_property
    def _known(self) -> KnownNames:
        return KnownNames(self._names)

    def _releases_of(self, name: str) -> list[IndexRelease]:
        return list((self._releases.of(name) or {}).values())

    def _is_new(self, name: str) -> bool:
        releases = self._releases_of(name)
        return bool(releases) and all(map(self.recent.is_younger, releases))

    def _age_of_crate(self, name: str) -> str:
        first = self.recent.arrival(self._releases_of(name)[0])
        return f"only {duration(self._moment.now - first)}" if first else f"less than {duration(RECENT_SECONDS)}"

    def _dependency_signs(self, release: IndexRelease, gained: Iterable[str]) -> Iterator[Sign]:
        for name in gained:
            is_unrelated = not are_related(release.id.name, name)
            if self._is_new(name):
                sentence = f"It adds a dependency on {name}, a crate that has existed for {self._age_of_crate(name)}."
                yield Sign("new", sentence, is_unrelated)
            if other := self._known.resembled_by(name):
                sentence = f"The name of its new dependency {name} could pass for {other}, which is another crate."
                yield Sign("name", sentence, is_unrelated)

    def _yank_signs(self, release: IndexRelease, established: Sequence[IndexRelease]) -> Iterator[Sign]:
        """An author yanks a mistake within days, and yanks older releases mostly for a fault that has an advisory."""
        name, compatible = release.id.name, release.version.compatible_range
        yanked = list(takewhile(lambda each: each.yanked and each.version.compatible_range == compatible, established))
        advisories = self._moment.standing_advisories([name]).get(name, ()) if yanked else ()
        fixed = [each for each in advisories if not each.affects(release.version)]
        if good := [each for each in yanked if not any(advisory.affects(each.version) for advisory in fixed)]:
            versions, verb = first_few((each.id.version for each in good), 5), "is" if len(good) == 1 else "are"
            sentence = f"Before it, {versions} {verb} yanked with no advisory, which pushes users to this release."
            is_enough = len(good) > 1 and (self._settling.is_younger(release) or self._was_quiet(established))
            yield Sign("yank", sentence, is_enough)

    def _was_quiet(self, established: Sequence[IndexRelease]) -> bool:
        last = established[0]
        return self._quiet.is_old_enough(last.id, last.checksum, last.pubtime)

    def _own_name_signs(self, name: str) -> Iterator[Sign]:
        if (other := self._known.resembled_by(name)) and self._is_new(name):
            sentence = f"The crate has existed for {self._age_of_crate(name)}, and its name could pass for {other}."
            yield Sign("name", sentence, True)

    def of(self, release: IndexRelease, locked: Collection[str] | None = None) -> Suspicion:
        """An optional dependency counts if it is on by default or among the `locked` names. With None, each counts."""
        name, by_default = release.id.name, enabled_by(release.features, ["default"])
        earlier = [
            each
            for each in reversed(self._releases_of(name))
            if each.version < release.version and (release.version.is_prerelease or not each.version.is_prerelease)
        ]
        needed = [
            crate
            for crate, entries in release.dependencies.items()
            if locked is None or crate in locked or any(not e.optional or e.name in by_default for e in entries)
        ]
        signs, established = list(self._own_name_signs(name)), []
        # With no mirror an age may cost requests, so it is asked for only if there could be a sign.
        may_have_signs = any(each.yanked or any(c not in each.dependencies for c in needed) for each in earlier)
        if may_have_signs and self.recent.is_younger(release):
            # Not simply the release before it, since an attacker can publish two.
            for each in filterfalse(self.recent.is_younger, earlier):
                established.append(each)
                if not each.yanked:  # no sign looks further back
                    break
        if established:
            signs += self._dependency_signs(release, (c for c in needed if c not in established[0].dependencies))
            signs += self._yank_signs(release, established)
        reasons = [each.sentence for each in signs]
        is_suspicious = any(each.is_enough for each in signs) or len({each.kind for each in signs}) > 1
        if is_suspicious and established:
            last, arrival = (self.recent.arrival(each) for each in (earlier[0], release))
            if last and arrival and arrival - last >= QUIET_SECONDS:
                reasons.insert(0, f"It is the crate's first release in {duration(arrival - last)}.")
        return Suspicion(is_suspicious, reasons)
