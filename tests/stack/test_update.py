"""Updating a stack that release 0.2 deployed from its own template, and that has been watching files."""

import sys
from contextlib import contextmanager
from unittest.mock import patch

import msgspec
import pytest

from tests.stack.deployment import deployed, sample
from tests.stack.sources import Forge, SourceChecks
from tests.stack.template import translated
from tests.stack.watching import Watching
from tests.support.advisories import AdvisoryDb, ids
from tests.support.git_server import git_server
from tests.support.indexes import lockfile
from tests.support.needs import ROOT
from tests.support.released import FIRST_RELEASE, SECOND_RELEASE, released

# CloudFormation replaces a resource if one of these changes.
IDENTITY = (
    "BucketName",
    "FifoQueue",
    "FunctionName",
    "KeySchema",
    "Name",
    "QueueName",
    "StateMachineName",
    "TableName",
    "TopicName",
)


@pytest.mark.parametrize("release", [FIRST_RELEASE, SECOND_RELEASE])
def test_an_update_replaces_no_resource_and_drops_no_parameter_or_output(release):
    def identities(template):
        return {
            (key, each["Type"], str([each.get("Properties", {}).get(name) for name in IDENTITY]))
            for key, each in template["Resources"].items()
            if each["Type"] != "AWS::Lambda::LayerVersion"  # SAM names each version anew
        }

    old, new = translated(released(release).folder), translated(ROOT)
    assert identities(old) - identities(new) == set()
    assert old["Parameters"].keys() <= new["Parameters"].keys() and old["Outputs"].keys() <= new["Outputs"].keys()


@contextmanager
def importing_from(folder):
    def take_modules():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "lockpoint"}

    ours = take_modules()
    try:
        with patch.object(sys, "path", [str(folder / "layers"), *sys.path]):
            yield
    finally:
        take_modules()
        sys.modules.update(ours)


def test_after_the_update_each_file_gets_at_most_one_message_and_misses_nothing(tmp_path, index):
    old, advisories = released(SECOND_RELEASE).folder, AdvisoryDb(tmp_path / "advisories")
    for id, crate in [
        ("RUSTSEC-2024-0001", "widget"),
        ("RUSTSEC-2024-0002", "widget"),
        ("RUSTSEC-2024-0003", "absent"),
    ]:
        advisories.add(id, crate, ">=1.1.0")
    with git_server(tmp_path) as server, deployed(old, IndexUrl=index.path) as stack:
        watching, forge = Watching(stack), Forge(tmp_path, server, index)
        sprocket = forge.publish("sprocket", {"build.rs": ""})
        with importing_from(old):
            stack.fill({})
            watching.mirror()
            files = {
                "a": lockfile("widget 1.0.0", "absent 1.0.0"),
                "b": lockfile("widget 1.1.0"),
                "c": lockfile(sprocket),
            }
            watching.watch(files)
            index.yank("widget", "1.0.0")
            watching.mirror()
            old_watch = stack._handlers["watch"]
        told = watching.alerts()
        assert len(told) == 2 and not any("id" in each for alert in told for each in alert["came"])

        removal = index.delete("widget", "1.1.0")
        index.publish("widget", "1.1.0")
        parameters = {"IndexUrl": index.path, "AdvisoriesUrl": advisories.path}
        stack.update(parameters)
        stack.invoke("mirror", sample("mirror"))
        # CloudFormation may update the watch function last. The old one must not use up the notice.
        with patch.dict(stack._handlers, watch=old_watch), pytest.raises(msgspec.ValidationError):
            watching.deliver()
        watching.deliver()
        a, b = watching.alerts()
        assert (a["file"], a["summary"]) == ("watched/a", "New: 3 vulnerable.")
        assert (b["file"], ids(b["came"]), b["came"][0]["commit"]) == ("watched/b", ["removed:widget@1.1.0"], removal)
        assert (watching.mirror(), watching.alerts()) == ([], [])

        index.yank("widget", "1.0.0", False)
        assert (watching.mirror(), watching.summaries()) == (["a"], [("watched/a", "Gone: yanked widget 1.0.0.")])

        stack.more_environment = forge.environment
        stack.update(parameters | forge.parameters)
        watching.mirror()
        SourceChecks(watching).deliver()
        assert watching.summaries() == [("watched/c", "New: source_differs sprocket 1.0.0.")]

        for without in ({"AdvisoriesUrl": "none"}, forge.parameters):  # a check that is off shows nothing to be gone
            stack.update(parameters | without)
            assert (watching.mirror(), watching.alerts()) == (["a", "b", "c"], [])
