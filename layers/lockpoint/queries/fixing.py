"""Giving each finding its fix, and an audit its list of commands."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from lockpoint.advisories.advisory import Advisory
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.fixes.manifests import Declared
from lockpoint.fixes.releases import IndexRelease, complete
from lockpoint.fixes.search import Fix, Fixer
from lockpoint.fixes.update import Graph, Requirements
from lockpoint.inputs.inventory import Inventory
from lockpoint.queries.ages import Ages
from lockpoint.queries.kinds import wording
from lockpoint.queries.moment import Moment
from lockpoint.queries.policy import Policy
from lockpoint.queries.report import Finding, Plan
from lockpoint.times import DAY

# Yanking the good versions is how an attacker moves people to a bad one, so a fix is never younger than this.
SETTLING_SECONDS = 3 * DAY
MAX_PACKAGES_TO_FIX = 300  # the work grows with this number times the lockfile's size

_HAS_NO_FIX = ("source_not_allowed", "advisory_unreadable")


class _Judge:
    """Judges the releases that a fix might lead to, as an audit would."""

    def __init__(self, moment: Moment, policy: Policy, ages: Ages) -> None:
        self._moment, self._policy, self._ages = moment, policy, ages
        self._advisories: dict[str, Sequence[Advisory]] = {}
        self._clean: dict[PackageId, bool] = {}

    def advisories(self, name: str) -> Sequence[Advisory]:
        if name not in self._advisories:
            self._advisories[name] = self._moment.standing_advisories([name]).get(name, ())
        return self._advisories[name]

    def _counts(self, advisory: Advisory, package: PackageId) -> bool:
        if advisory.kind in _HAS_NO_FIX or not self._policy.fails_for(advisory.kind):
            return False
        ids = [advisory.id, *advisory.aliases]
        return advisory.kind == "malicious" or not self._policy.accepting(advisory.kind, *package[:2], ids)

    def is_clean(self, release: IndexRelease) -> bool:
        package = release.id
        if package not in self._clean:
            counted = (each for each in self.advisories(package.name) if self._counts(each, package))
            self._clean[package] = not any(each.affects(release.version) for each in counted)
        return self._clean[package]

    def is_settled(self, release: IndexRelease) -> bool:
        return self._ages.is_old_enough(release.id, release.checksum, release.pubtime)

    def clears(self, name: str, notice: str | None) -> Callable[[IndexRelease], bool]:
        """Tells whether a release is free of the advisory `notice`. A clean release may still have a notice."""
        notices = [each for each in self.advisories(name) if each.id == notice and each.kind not in _HAS_NO_FIX]
        return lambda release: not any(each.affects(release.version) for each in notices)


def _package(finding: Finding) -> PackageId:
    return PackageId(finding["name"], finding["version"], CRATES_IO)


def add_fixes(
    moment: Moment,
    inventory: Inventory,
    findings: Sequence[Finding],
    notices: Sequence[Finding],
    policy: Policy,
    declared: Iterable[Declared] = (),
) -> Plan:
    """Set each finding's and notice's `fix`, and return the commands that fix the most findings."""
    fixable = [each for each in findings if each["kind"] not in _HAS_NO_FIX]
    troubled = list(dict.fromkeys(map(_package, fixable)))
    plan = Plan(commands=[], fixes=[])
    if len(troubled) > MAX_PACKAGES_TO_FIX or not (findings or notices):
        return plan
    sources = [moment.releases(moment.commit)]
    judge = _Judge(moment, policy, Ages(moment, max(SETTLING_SECONDS, policy.min_age or 0), sources))
    graph = Graph.of(
        [*inventory.releases, *inventory.others, *inventory.workspace], inventory.edges, inventory.workspace
    )
    fixer = Fixer(graph, Requirements(sources[0], declared), judge)
    may_go_back = {_package(each) for each in fixable if wording(each["kind"]).may_go_back}

    # All of a package's findings have the same fix.
    goals: list[tuple[Finding, tuple[PackageId, str | None]]] = [(each, (_package(each), None)) for each in fixable]
    goals += [(each, (_package(each), each["advisory"]["id"])) for each in notices if "advisory" in each]
    work: dict[tuple[PackageId, str | None] | None, Callable[[], Fix | None]] = {
        (package, notice): partial(fixer.fix, package, judge.clears(package.name, notice), package in may_go_back)
        for _, (package, notice) in goals
    }

    def make_plan() -> None:
        plan["commands"], ended = fixer.commands(troubled, may_go_back)
        plan["fixes"] = [each["id"] for each in fixable if _package(each) in ended]

    fixes = complete(work | {None: make_plan}, sources)
    for each in findings:
        each["fix"] = None
    for each, goal in goals:
        each["fix"] = fixes[goal]
    return plan
