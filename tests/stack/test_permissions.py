"""Each function's policy against the AWS calls that it makes. `deployed` refuses any call beyond it."""

import pytest

from lockpoint.errors import LockpointError
from tests.gitlab import crates
from tests.gitlab.double import GitLab
from tests.stack.deployment import deployed, sample
from tests.stack.iam import Permission, arn, granted
from tests.stack.sources import SourceChecks
from tests.stack.watching import Watching
from tests.stack.world import LOCKFILE, UPLOAD, whole_stack
from tests.support.indexes import lockfile


def unused(stack, function):
    needs = [need for call in stack.calls if call.function == function for need in call.needs]
    return {each for each in stack.permissions(function) if not any(map(each.covers, needs))}


def test_the_functions_use_every_permission_that_they_have(tmp_path):
    with whole_stack(tmp_path) as world:
        stack, gitlab = world.stack, "/gitlab/acme/crates/-"
        stack.invoke("mirror", sample("mirror"))
        stack.executions()
        world.index.publish("gadget", "1.0.0")
        locked = lockfile(world.forge.publish("sprocket", {"build.rs": ""}), "widget 1.1.0")  # widget has no download
        stack.invoke("mirror", sample("mirror"))
        stack.upload(UPLOAD, LOCKFILE)
        stack.upload("uploads/unknown.lock", LOCKFILE.replace(b"widget", b"absent"))
        watching = Watching(stack)
        watching.put("unknown.lock", LOCKFILE.replace(b"widget", b"absent"))
        watching.deliver()
        watching.notify({"type": "anything_changed"})
        watching.delete("unknown.lock")
        watching.watch({"sprocket.lock": locked})
        SourceChecks(watching).deliver()
        stack.invoke("warm", sample("gitlab-warm"))
        world.gitlab.add_release(world.project, "large", "1.0.0", files={"large-1.0.0.crate": bytes(5 << 20)})
        for status, method, path, body in [
            (200, "POST", "/v1/find", LOCKFILE),
            (200, "GET", "/v1/status", None),
            (200, "GET", "/v1/sources/sprocket/1.0.0", None),
            (422, "POST", "/v1/find", LOCKFILE.replace(b"widget", b"absent")),
            (200, "GET", f"/index/{world.index.tip}/wi/dg/widget", None),
            (404, "GET", f"/index/{world.index.tip}/ab/se/absent", None),
            (200, "PUT", f"{gitlab}/api/v1/crates/new", crates.publish_body("gadget", "1.0.0")),
            (200, "GET", f"{gitlab}/index/ga/dg/gadget", None),
            (302, "GET", f"{gitlab}/api/v1/crates/large/1.0.0/download", None),
        ]:
            token = "glpat-sample" if path.startswith(gitlab) else stack.token
            assert stack.request(method, path, body, token).status == status, path

        queue = stack.attributes("DeadLetters")["Arn"]
        polling = ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
        used_by_others = {
            # Lambda uses the function's role to poll its queue.
            "watch": {Permission(f"sqs:{action}", stack.attributes("WatchQueue")["Arn"]) for action in polling},
            "source": {Permission(f"sqs:{action}", stack.attributes("SourceQueue")["Arn"]) for action in polling},
            # Lambda uses the function's role to fill the dead-letter queue, and to replay it.
            "upload": {Permission(f"sqs:{action}", queue) for action in ("SendMessage", *polling)},
            # Cargo follows a link that the function signed.
            "registry": {Permission("s3:GetObject", f"{stack.attributes('DownloadBucket')['Arn']}/downloads/*")},
        }
        assert {each: unused(stack, each) for each in stack.functions} == {
            each: used_by_others.get(each, set()) for each in stack.functions
        }


def test_the_warmer_can_read_its_token_from_a_parameter_instead():
    with GitLab() as gitlab:
        project = gitlab.add_project("acme/crates")
        gitlab.add_release(project, "widget", "1.0.0", age_days=100)
        with deployed(GitLabUrl=gitlab.url, WarmProjects="acme/crates", WarmTokenParameter="/ci/gitlab") as stack:
            token = gitlab.add_token({project: 20})
            stack.client("ssm").put_parameter(Name="/ci/gitlab", Value=token, Type="SecureString")
            assert stack.invoke("warm", sample("gitlab-warm"))["projects"][0]["cached"] == 1
            assert unused(stack, "warm") == set()


@pytest.mark.parametrize("action", ["s3:GetObject", "s3:ListBucket"])
def test_a_missing_permission_is_a_failure_and_never_an_absent_crate(index, monkeypatch, action):
    with deployed(IndexUrl=index.path) as stack:
        stack.fill({})
        fewer = {each for each in stack.permissions("upload") if each.action != action or "store" not in each.resource}
        monkeypatch.setattr(stack, "permissions", lambda _: fewer)
        with pytest.raises(LockpointError, match="AccessDenied"):
            stack.upload(UPLOAD, LOCKFILE.replace(b"widget", b"absent"))


def test_no_role_reaches_past_the_stack():
    warmer = {"GitLabUrl": "https://gitlab.example.com", "WarmProjects": "a/b", "WarmTokenSecret": "test-token"}
    with deployed(**warmer, CheckSources="true", SourceTokenSecret="test-token") as stack:
        template = stack.template
        for role, properties in template.all("IAM::Role").items():
            for action, resource in granted(template, role):
                assert "*" not in action
                assert stack.name in resource or resource == arn("secretsmanager", "secret:test-token-??????")
            from_aws = {each.rpartition("/")[2] for each in properties["ManagedPolicyArns"] if ":iam::aws:" in each}
            assert from_aws <= {"AWSLambdaBasicExecutionRole"}
        assert not any(each.action.startswith("s3:") for each in stack.permissions("source"))
        deletes = {each.resource for each in stack.permissions("mirror") if each.action == "s3:DeleteObject"}
        assert deletes == {stack.outputs["Store"].replace("s3://", "arn:aws:s3:::") + "/work/*"}
