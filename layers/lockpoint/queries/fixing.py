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
from lockpoint.queries.kinds import FindingKind, wording
from lockpoint.queries.moment import Moment
from lockpoint.queries.policy import Policy
from lockpoint.queries.report import Finding, Plan
from lockpoint.queries.suspicion import SETTLING_SECONDS, Suspicions
from lockpoint.queries.verdicts import DIFFERENT, CrateFile

MAX_PACKAGES_TO_FIX = 300  # the work grows with this number times the lockfile's size


class _Judge:
    """Judges the releases that a fix might lead to, as an audit would."""

    def __init__(self, moment: Moment, policy: Policy, ages: Ages, suspicions: Suspicions) -> None:
        self._moment, self._policy, self._ages, self._suspicions = moment, policy, ages, suspicions
        self._advisories: dict[str, Sequence[Advisory]] = {}
        self._clean: dict[PackageId, bool] = {}

    def advisories(self, name: str) -> Sequence[Advisory]:
        if name not in self._advisories:
            self._advisories[name] = self._moment.standing_advisories([name]).get(name, ())
        return self._advisories[name]

    def _counts(self, advisory: Advisory, package: PackageId) -> bool:
        if not wording(advisory.kind).has_fix or not self._policy.fails_for(advisory.kind):
            return False
        ids = [advisory.id, *advisory.aliases]
        return advisory.kind == "malicious" or not self._policy.accepting(advisory.kind, *package[:2], ids)

    def _differs_from_its_source(self, release: IndexRelease) -> bool:
        file, verdicts = CrateFile(*release.id[:2], release.checksum), self._moment.verdicts
        return verdicts is not None and any(each["verdict"] == DIFFERENT for each in verdicts.get([file]).values())

    def is_clean(self, release: IndexRelease) -> bool:
        package = release.id
        if package not in self._clean:
            counted = (each for each in self.advisories(package.name) if self._counts(each, package))
            is_affected = any(each.affects(release.version) for each in counted)
            self._clean[package] = not is_affected and not self._differs_from_its_source(release)
        return self._clean[package]

    def is_settled(self, release: IndexRelease) -> bool:
        is_old_enough = self._ages.is_old_enough(release.id, release.checksum, release.pubtime)
        return is_old_enough and not self.suspicion(release)

    def suspicion(self, release: IndexRelease) -> list[str]:
        if self._policy.accepting(FindingKind.suspicious.name, *release.id[:2]):
            return []
        is_suspicious, reasons = self._suspicions.of(release)
        return reasons if is_suspicious else []

    def clears(self, name: str, notice: str | None) -> Callable[[IndexRelease], bool]:
        """Tells whether a release is free of the advisory `notice`. A clean release may still have a notice."""
        notices = [each for each in self.advisories(name) if each.id == notice and wording(each.kind).has_fix]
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
    fixable = [each for each in findings if wording(each["kind"]).has_fix]
    troubled = list(dict.fromkeys(map(_package, fixable)))
    plan = Plan(commands=[], fixes=[])
    if len(troubled) > MAX_PACKAGES_TO_FIX or not (findings or notices):
        return plan
    sources = [moment.releases(moment.commit)]
    ages = Ages(moment, max(SETTLING_SECONDS, policy.min_age or 0), sources)
    judge = _Judge(moment, policy, ages, Suspicions(moment, sources, (each.name for each in inventory.releases)))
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
    to_avoid = complete({each: partial(fixer.to_avoid, each) for each in troubled}, sources)
    for each in fixable:
        if avoid := to_avoid[_package(each)]:
            each["avoid"] = avoid
    return plan
