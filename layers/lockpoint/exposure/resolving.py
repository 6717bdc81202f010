"""Which releases a fresh resolution would have taken, and when.

Running Cargo for each state of the index would take hours, and would obey a stranger's configuration. So this
follows Cargo's rules over all moments at once: a requirement takes the highest release on offer, features turn on
dependencies, compatible requirements share one release, and a release whose own needs cannot be met is passed over.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lockpoint.cargo.index_entry import is_wide
from lockpoint.cargo.semver import parse_version
from lockpoint.exposure.periods import Periods, common, joined, without
from lockpoint.exposure.releases import KnownReleases, Need, Release
from lockpoint.exposure.workspaces import Via
from lockpoint.fixes.releases import allows

_MAX_ROUNDS = 50

Picks = list[tuple[Release, Periods]]


class Taken(NamedTuple):
    release: Release
    periods: Periods
    via: Via


class _Cap(NamedTuple):
    """A requirement such as `=1.2.0`, which holds back everyone who uses the same compatible range."""

    compatible_range: tuple[int, ...]
    requirement: str
    is_own: bool  # the project's own cannot give way, where a dependency's can


class _Request(NamedTuple):
    need: Need
    periods: Periods
    via: Via
    dependent: Release | None  # None for one of the project's own packages


def _add(periods: dict[Release, Periods], release: Release, more: Periods) -> None:
    periods[release] = joined((*periods.get(release, ()), *more))


def _covered(picks: Picks) -> Periods:
    return joined(period for _, periods in picks for period in periods)


class Resolution:
    """One workspace, at all the moments in `during`. `patches` says when crates.io's crates were patched."""

    def __init__(
        self, known: KnownReleases, during: Periods, patches: Mapping[tuple[str, str | None], Periods]
    ) -> None:
        self._known, self._during, self._patches = known, during, patches
        self._caps: dict[str, dict[_Cap, Periods]] = {}
        self._unusable: dict[Release, Periods] = {}
        self._picks: dict[tuple[str, str], tuple[Picks, Periods]] = {}
        self.is_settled = False

    def highest(
        self, crate: str, requirements: Sequence[str], during: Periods, caps: Iterable[tuple[_Cap, Periods]] = ()
    ) -> Picks:
        """Which release was the highest that all the requirements allowed, at each moment."""
        picks, (first, *others) = [], requirements
        for release in self._known.matching(crate, first):
            if not during:
                break
            if (periods := common(during, release.offered)) and all(allows(r, release.parsed) for r in others):
                periods = without(periods, self._unusable.get(release, ()))
                for cap, when in caps:
                    if cap.compatible_range == release.parsed.compatible_range and not allows(
                        cap.requirement, release.parsed
                    ):
                        periods = without(periods, when)
                if periods:
                    picks.append((release, periods))
                    during = without(during, periods)
        return picks

    def _unpatched(self, crate: str, requirement: str) -> Periods:
        during = self._during
        for (patched, version), periods in self._patches.items():
            if patched == crate and ((parsed := parse_version(version or "")) is None or allows(requirement, parsed)):
                during = without(during, periods)
        return during

    def _pick(self, crate: str, requirement: str) -> tuple[Picks, Periods]:
        """What a requirement takes, and when nothing meets it."""
        if (crate, requirement) not in self._picks:
            caps, left, picks = self._caps.get(crate, {}).items(), self._unpatched(crate, requirement), []
            # Where two dependencies' caps conflict, Cargo drops one of them. Both releases then count as taken.
            for heeded in (list(caps), [each for each in caps if each[0].is_own]):
                if left:
                    picks += self.highest(crate, [requirement], left, heeded)
                    left = without(left, _covered(picks))
            self._picks[crate, requirement] = picks, left
        return self._picks[crate, requirement]

    def _caps_of(self, request: _Request) -> Iterator[tuple[_Cap, Periods]]:
        crate, requirement, _ = request.need
        during = common(request.periods, self._unpatched(crate, requirement))
        for release, periods in self.highest(crate, [requirement], during):
            shared = release.parsed.compatible_range
            higher = (each.parsed for each in self._known.of(crate) if each.parsed > release.parsed)
            if any(each.compatible_range == shared and not allows(requirement, each) for each in higher):
                yield _Cap(shared, requirement, request.dependent is None), periods

    def _round(self, level: list[_Request]) -> list[Taken]:
        """Walk the graph, breadth first. The caps and unusable releases that it meets hold in the next round."""
        taken, unusable, caps = [], dict(self._unusable), defaultdict[str, dict[_Cap, Periods]](dict)
        active: dict[tuple[Release, str | None], Periods] = {}
        while level:
            self._known.load(each.need.crate for each in level)
            reached = []
            for request in level:
                crate, requirement, features = request.need
                picks, unmet = self._pick(crate, requirement)
                if request.dependent and (lacking := common(unmet, request.periods)):
                    _add(unusable, request.dependent, lacking)
                for cap, periods in self._caps_of(request) if is_wide(requirement) else ():
                    caps[crate][cap] = joined((*caps[crate].get(cap, ()), *periods))
                for release, when in picks:
                    for feature in (None, *features) if (periods := common(when, request.periods)) else ():
                        before = active.get((release, feature), ())
                        if new := without(periods, before):
                            active[release, feature] = joined((*before, *new))
                            reached.append((feature, Taken(release, new, request.via)))
            self._known.load_lines(each.release for _, each in reached)
            taken += [each for feature, each in reached if feature is None]
            level = [
                _Request(need, periods, (*via, release.name), release)
                for feature, (release, periods, via) in reached
                for need in self._known.needs(release, feature)
            ]
        self.is_settled = (caps, unusable) == (self._caps, self._unusable)
        self._caps, self._unusable, self._picks = caps, unusable, {}
        return taken

    def run(self, needs: Mapping[tuple[Need, Via], Periods]) -> list[Taken]:
        """Check `is_settled` afterwards."""
        ordered = sorted(needs.items(), key=lambda item: (item[0][1], item[0][0][:2]))
        for _ in range(_MAX_ROUNDS):
            taken = self._round([_Request(need, periods, via, None) for (need, via), periods in ordered])
            if self.is_settled:
                break
        return taken
