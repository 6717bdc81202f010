"""The fix for each finding. Real Cargo writes each lockfile, and runs each command."""

import pytest

from lockpoint.apps.demo.made_up_index import dependency, release_line
from lockpoint.cargo.names import index_path
from tests.support.advisories import ids
from tests.support.indexes import lockfile
from tests.support.needs import need_program
from tests.support.projects import Project
from tests.support.stores import served

ONE, TWO = "RUSTSEC-2024-0001", "RUSTSEC-2024-0002"


@pytest.fixture
def locked(world):
    def lock(dependencies):
        need_program("cargo")
        project = Project(world.folder / "app", dependencies)
        project.cargo(world.index, "generate-lockfile")
        return project

    return lock


def run(world, project, client, commands):
    """The findings that are left after the commands."""
    for command in commands:
        project.cargo(world.index, *command[1:])
    return ids(client.audit(project.path)["findings"])


def words(commands):
    return [" ".join(each[2:]) for each in commands]


def test_the_fix_is_the_lowest_release_with_no_finding_of_its_own(world, locked, method):
    world.publish("acorn 1.0.0")
    project = locked('acorn = "1"')
    for version in ("1.0.1", "1.0.2", "1.0.3", "1.0.4-rc.1", "1.0.4", "1.0.5"):
        world.publish(f"acorn {version}")
    world.db.add(ONE, "acorn", ">= 1.0.2")
    world.db.add(TWO, "acorn", ">= 1.0.3", unaffected=["< 1.0.2"])
    world.index.yank("acorn", "1.0.3")
    client = world.client(method)
    [finding] = client.audit(project.path)["findings"]
    command = ["cargo", "update", "-p", "acorn@1.0.0", "--precise", "1.0.4"]
    assert finding["fix"] == {"version": "1.0.4", "command": command, "blocked_by": []}
    assert run(world, project, client, [command]) == []


def test_a_release_of_the_last_three_days_is_never_the_fix(world, method):
    world.publish("acorn 1.0.0")
    world.today()
    world.publish("acorn 1.0.1")
    world.index.yank("acorn", "1.0.0")
    report = world.client(method).audit(lockfile("acorn 1.0.0"))
    assert report["findings"][0]["fix"] is None and report["plan"]["commands"] == []


def test_the_fix_for_malware_that_was_deleted_is_the_release_before_it(world, locked, method):
    for version in ("1.0.0", "1.0.1", "1.0.2"):
        world.publish(f"acorn {version}")
    project = locked('acorn = "1"')
    world.index.delete("acorn", "1.0.2")
    world.db.add(ONE, "acorn", unaffected=["<= 1.0.1"], categories=["malicious"])
    client = world.client(method)
    commands = client.audit(project.path)["plan"]["commands"]
    assert words(commands) == ["-p acorn@1.0.2 --precise 1.0.1"] and run(world, project, client, commands) == []


def test_a_dependent_that_blocks_is_named_and_the_list_updates_it(world, locked, method):
    world.publish("acorn 0.6.0")
    world.publish("birch 1.0.0", "acorn ^0.6")
    project = locked('birch = "1"')
    world.publish("acorn 1.0.0")
    world.publish("acorn 1.1.0")
    world.publish("birch 1.0.1", "acorn ^0.6")
    world.publish("birch 1.1.0", "acorn ^1.1")
    world.publish("birch 1.2.0", "acorn ^1.1")
    world.db.add(ONE, "acorn", ">= 1.0.0")
    client = world.client(method)
    report = client.audit(project.path)
    blocker = {"name": "birch", "version": "1.0.0", "requires": "^0.6", "first_allowing": "1.1.0"}
    assert report["findings"][0]["fix"] == {"version": "1.0.0", "command": None, "blocked_by": [blocker]}
    assert words(report["plan"]["commands"]) == ["-p birch@1.0.0 --precise 1.1.0"]
    assert run(world, project, client, report["plan"]["commands"]) == []


@pytest.mark.parametrize(
    ("dependencies", "line"),
    [
        ('acorn = "=1.0.0"', 6),
        ('# acorn = "=1.0.0"\nnut = { package = "acorn", version = "~1.0" }', 7),
        ("[target.'cfg(unix)'.dev-dependencies.acorn]\nfeatures = []\nversion = \"<1.1\"", 8),
        ('acorn.workspace = true\n[workspace.dependencies]\nacorn = "=1.0.0"', 8),
    ],
)
def test_the_line_of_the_projects_own_manifest_that_blocks_is_named(world, locked, dependencies, line):
    world.publish("acorn 1.0.0")
    project = locked(dependencies)
    world.publish("acorn 1.1.0")
    world.db.add(ONE, "acorn", ">= 1.1.0")
    world.sync()
    assert f"blocked by app/Cargo.toml:{line}, which requires" in world.audit("app/Cargo.lock").stdout
    assert world.store.audit(project.path)["plan"]["commands"] == []


def test_a_members_manifest_counts_and_travels_to_a_server(world, locked):
    world.publish("acorn 0.1.0")
    Project(world.folder / "app" / "crates" / "part", 'acorn = "=0.1.0"', name="part")
    project = locked('[workspace]\nmembers = ["crates/*"]')
    world.publish("acorn 0.1.1")
    world.db.add(ONE, "acorn", ">= 0.1.1")
    world.sync()
    [local] = world.audit(project.lock, "--json").objects
    [blocker] = local["findings"][0]["fix"]["blocked_by"]
    assert (blocker["name"], blocker["manifest"], blocker["line"]) == ("part", "crates/part/Cargo.toml", 6)
    with served(world.store) as url:
        assert world.run("audit", project.lock, "--json", "--url", url, status=1).objects == [local]


@pytest.mark.parametrize("need", ["cedar ^1.1", "elm ^1"])
def test_a_package_that_the_new_release_needs_to_move_is_freed(world, locked, method, need):
    """Cargo holds cedar, since the old acorn does not depend on it."""
    world.publish("acorn 1.0.0")
    world.publish("cedar 1.0.0")
    project = locked('acorn = "1"\ncedar = "1"')
    world.publish("cedar 1.1.0")
    world.publish("elm 1.0.0", "cedar ^1.1")
    world.publish("acorn 1.0.1", need)
    world.publish("acorn 1.0.2", need)
    world.db.add(ONE, "acorn", ">= 1.0.1")
    client = world.client(method)
    command = client.audit(project.path)["findings"][0]["fix"]["command"]
    assert words([command]) == ["-p acorn@1.0.0 -p cedar@1.0.0 --precise 1.0.1"]
    assert run(world, project, client, [command]) == [] and {"acorn 1.0.1", "cedar 1.1.0"} <= set(project.locked())


@pytest.mark.parametrize("asked_by", ["a dependent", "the new release"])
def test_a_feature_that_turns_on_a_dependency_counts(world, locked, asked_by):
    optional, std = dependency("cedar", "^1.1", optional=True), {"default": ["std"], "std": ["acorn/std"]}
    world.publish("cedar 1.0.0")
    world.publish("acorn 1.0.0", "elm ^1", features={"std": []})
    world.publish("birch 1.0.0", "acorn ^1", features=std)
    world.publish("elm 1.0.0", optional, features={"fast": ["cedar"]})
    project = locked('birch = "1"\ncedar = "1"')
    world.publish("cedar 1.1.0")
    if asked_by == "a dependent":
        world.publish("acorn 1.0.1", optional, features={"std": ["cedar"]})
    else:
        world.publish("acorn 1.0.1", dependency("elm", "^1", features=["fast"]), features={"std": []})
    world.db.add(ONE, "acorn", ">= 1.0.1")
    client = world.client("mirror")
    commands = client.audit(project.path)["plan"]["commands"]
    assert words(commands) == ["-p acorn@1.0.0 -p cedar@1.0.0 --precise 1.0.1"]
    assert run(world, project, client, commands) == []


def test_a_long_chain_of_new_dependencies_ends_without_a_command(world):
    world.publish("link0 1.0.0")
    for number in range(40):
        line = release_line(f"link{number}", "1.0.1", [dependency(f"link{number + 1}", "^1")])
        world.index.files[index_path(f"link{number}")] = world.index.files.get(index_path(f"link{number}"), b"") + line
    world.publish("link40 1.0.0")
    world.index.yank("link0", "1.0.0")
    assert world.client("mirror").audit(lockfile("link0 1.0.0"))["findings"][0]["fix"]["command"] is None


def test_a_pin_on_what_the_new_release_needs_blocks_it(world, locked):
    world.publish("cedar 1.0.0")
    world.publish("acorn 1.0.0", "cedar ^1")
    world.publish("birch 1.0.0", "cedar =1.0.0")
    project = locked('acorn = "1"\nbirch = "1"')
    world.publish("cedar 1.1.0")
    world.publish("acorn 1.0.1", "cedar ^1.1")
    world.db.add(ONE, "acorn", ">= 1.0.1")
    fix = world.client("mirror").audit(project.path)["findings"][0]["fix"]
    assert (fix["command"], [(each["name"], each["dependency"]) for each in fix["blocked_by"]]) == (
        None,
        [("birch", "cedar")],
    )
    with pytest.raises(AssertionError, match="failed to select a version"):
        project.cargo(world.index, "update", "-p", "acorn", "-p", "cedar", "--precise", "1.0.1")


def test_a_release_that_lacks_a_feature_in_use_is_passed_over(world, locked):
    world.publish("acorn 1.0.0", features={"fast": []})
    world.publish("birch 1.0.0", dependency("acorn", "^1", features=["fast"]))
    project = locked('birch = "1"')
    world.publish("acorn 1.0.1")
    world.publish("acorn 1.0.2", features={"fast": []})
    world.db.add(ONE, "acorn", ">= 1.0.1")
    client = world.client("mirror")
    commands = client.audit(project.path)["plan"]["commands"]
    assert words(commands) == ["-p acorn@1.0.0 --precise 1.0.2"] and run(world, project, client, commands) == []


def test_a_wide_requirement_does_not_fall_back_on_another_locked_version(world, locked):
    world.publish("acorn 0.1.0")
    world.publish("acorn 0.2.0")
    world.publish("birch 1.0.0", "acorn >=0.1, <1")
    project = locked('acorn = "0.1"\nbirch = "1"')
    assert {"acorn 0.1.0", "acorn 0.2.0"} <= set(project.locked())
    world.publish("acorn 0.3.0")
    world.db.add(ONE, "acorn", ">= 0.3.0")
    client = world.client("mirror")
    assert run(world, project, client, client.audit(project.path)["plan"]["commands"]) == [
        f"vulnerable:acorn@0.1.0/{ONE}"
    ]
    assert "acorn 0.3.0" in project.locked()


def test_the_list_leaves_out_an_update_that_another_makes_needless(world, locked):
    for name in ("cedar", "elm", "fir"):
        world.publish(f"{name} 1.0.0")
    world.publish("acorn 1.0.0", "cedar ^1", "elm ^1", "fir ^1")
    project = locked('acorn = "1"')
    for name in ("cedar", "elm", "fir"):
        world.publish(f"{name} 1.0.1")
    world.publish("acorn 1.0.1", "cedar ^1.0.1", "fir ^1")
    for name in ("acorn", "cedar", "elm", "fir"):
        world.index.yank(name, "1.0.0")
    client = world.client("mirror")
    report = client.audit(project.path)
    assert words(report["plan"]["commands"]) == ["-p fir@1.0.0 --precise 1.0.1", "-p acorn@1.0.0 --precise 1.0.1"]
    assert report["plan"]["fixes"] == ids(report["findings"])
    assert world.audit("app").stdout.splitlines()[-3:] == [
        "To fix them all, run in app:",
        "  cargo update -p fir@1.0.0 --precise 1.0.1",
        "  cargo update -p acorn@1.0.0 --precise 1.0.1",
    ]
    assert run(world, project, client, report["plan"]["commands"]) == []


def test_a_later_command_does_not_count_on_where_an_earlier_one_left_a_package(world, locked):
    for name in ("acorn", "birch", "cedar"):
        world.publish(f"{name} 1.0.0")
    project = locked('acorn = "1"\nbirch = "1"\ncedar = "1"')
    world.publish("cedar 1.1.0")
    world.publish("acorn 1.0.1")
    world.publish("birch 1.0.1", "cedar ^1.1")
    for name in ("acorn", "birch"):
        world.index.yank(name, "1.0.0")
    client = world.client("mirror")
    first, second = client.audit(project.path)["plan"]["commands"]
    assert words([second]) == ["-p birch@1.0.0 -p cedar@1 --precise 1.0.1"]
    assert run(world, project, client, [first, ["cargo", "update", "-p", "cedar"], second]) == []


def test_a_notice_has_a_fix_but_no_place_in_the_list(world):
    world.publish("acorn 1.0.0")
    world.publish("acorn 1.0.1")
    world.publish("acorn 1.0.2")
    world.db.add(ONE, "acorn", ">= 1.0.2", informational="unsound")
    report = world.client("mirror").audit(lockfile("acorn 1.0.0"))
    assert report["notices"][0]["fix"]["version"] == "1.0.2" and report["findings"] == report["plan"]["commands"] == []
