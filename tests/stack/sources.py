"""Source checks in a deployed stack: crates with repositories on loopback, and Lambda's polling of their queue."""

import hashlib
from urllib.parse import quote

from lockpoint.errors import LockpointError
from tests.sources.world import FILES, HOST, Repo, crate, manifest
from tests.support.git_server import Reply


class Forge:
    """`server` serves `folder`. It stands for both crates.io's downloads and the host of the repositories."""

    def __init__(self, folder, server, index, host=HOST):
        self.folder, self.server, self.index = folder, server, index
        self.crates, self.repos = {}, {}
        self.refusal = None  # a `Reply` to give in place of git's
        server.inject = self._answer
        (folder / "gitconfig").write_text(f'[url "{server.url}/"]\ninsteadOf = {host}/\n')
        self.parameters = {"CheckSources": "true", "DownloadUrl": f"{server.url}/crates"}
        self.environment = {"GIT_CONFIG_GLOBAL": str(folder / "gitconfig"), "LOCKPOINT_GIT_RATE": "1000"}

    def _answer(self, request):
        if request.path.startswith("/crates/"):
            return Reply(200, self.crates[request.path]) if request.path in self.crates else Reply(403)
        return self.refusal

    def publish(self, name, changes=(), version="1.0.0", repository=None):
        """`changes` are in the crate and not in its source. Returns the release as `lockfile` takes it."""
        if name not in self.repos:
            self.repos[name] = Repo(self.folder / name)
        files = FILES | {"Cargo.toml": manifest(name, version, repository=repository or f"{HOST}/{name}")}
        data = crate(files | dict(changes), self.repos[name].commit(files))
        return self.publish_crate(name, version, data)

    def publish_crate(self, name, version, data):
        self.crates[f"/crates/{name}/{quote(version)}/download"] = data
        self.index.publish(name, version, cksum=(checksum := hashlib.sha256(data).hexdigest()))
        return f"{name} {version} {checksum}"

    def downloads(self):
        """The names of the crates that were asked for since the last call."""
        paths = [each.path for each in self.server.log]
        self.server.reset()
        return sorted(each.split("/")[2] for each in paths if each.startswith("/crates/"))


class SourceChecks:
    def __init__(self, watching):
        self.watching, self.stack, self.queue = watching, watching.stack, watching.stack.outputs["SourceQueue"]
        self._sqs = self.stack.client("sqs")
        mapping = self.stack.template.properties("SourceFunctionReleases")
        assert (mapping["EventSourceArn"], mapping["BatchSize"]) == (self.stack.attributes("SourceQueue")["Arn"], 1)

    def receive(self):
        reply = self._sqs.receive_message(QueueUrl=self.queue, VisibilityTimeout=60, AttributeNames=["All"])
        return next(iter(reply.get("Messages", ())), None)

    def handle(self, message, seconds_left=None):
        record = {
            "body": message["Body"],
            "receiptHandle": message["ReceiptHandle"],
            "attributes": message["Attributes"],
        }
        self.stack.invoke("source", {"Records": [record]}, seconds_left)
        self._sqs.delete_message(QueueUrl=self.queue, ReceiptHandle=message["ReceiptHandle"])

    def deliver(self, seconds_left=None):
        """Try each message once, and run all that follows. Returns the errors, whose messages are due again at once."""
        errors, undeleted = [], []
        try:
            while message := self.receive():
                undeleted.append(message["ReceiptHandle"])
                try:
                    self.handle(message, seconds_left)
                    undeleted.pop()
                except LockpointError as error:
                    errors.append(error)
        finally:
            for each in undeleted:
                self._sqs.change_message_visibility(QueueUrl=self.queue, ReceiptHandle=each, VisibilityTimeout=0)
        self.watching.deliver()
        return errors

    def verdict(self, name, version="1.0.0"):
        """The verdict, with its reason if it has one, or None."""
        reply = self.stack.request("GET", f"/v1/sources/{name}/{version}")
        assert reply.status in (200, 404), reply.data
        return " ".join(filter(None, map(reply.json().get, ("verdict", "reason")))) or None
