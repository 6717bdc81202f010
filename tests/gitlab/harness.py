"""The registry, Cargo and moto, set up the way tests and the benchmark use them."""

import base64
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import parse_qsl

import boto3
import pytest
from moto.server import ThreadedMotoServer

from lockpoint.apps.web.app import App
from lockpoint.apps.web.gitlab_routes import Routes
from lockpoint.cargo.names import index_path
from lockpoint.gitlab.registry import Registry
from lockpoint.gitlab.settings import Settings
from tests.gitlab import crates
from tests.support.needs import ROOT

BASE_URL = "https://crates.example.test"
PROJECT = "acme/crates"


class Result(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


def event(method, target, token=None, body=b"", headers=None):
    path, _, query = target.partition("?")
    return {
        "version": "2.0",
        "rawPath": path,
        "queryStringParameters": dict(parse_qsl(query)),
        "headers": {**({"authorization": token} if token else {}), **(headers or {})},
        "requestContext": {
            "stage": "$default",
            "domainName": BASE_URL.removeprefix("https://"),
            "http": {"method": method, "path": path},
        },
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }


def result(reply):
    body = reply["body"] or ""
    content = base64.b64decode(body) if reply["isBase64Encoded"] else body.encode()
    return Result(reply["statusCode"], reply["headers"], content)


class Site:
    """A registry in this process, on the double's clock. Requests go to `scope` with `token`."""

    def __init__(self, gitlab, table, token, scope=PROJECT, seconds=24, public_url=None, lister=None, **settings):
        self.gitlab, self.token, self.scope = gitlab, token, scope
        usual = {"gitlab_url": gitlab.url, "cache_releases_older_than": "7 days", "group_projects": "groups/acme"}
        parsed = Settings.parse(**usual | settings)
        registry = Registry(parsed, table, gitlab.now, listing_token=lister and (lambda: lister))
        self.app = Routes(registry, seconds=seconds).mount(App(public_url))

    def ask(self, method, path, body=b"", headers=None, **who):
        target = f"/gitlab/{who.get('scope', self.scope)}/-/{path}"
        return result(self.app(event(method, target, who.get("token", self.token), body, headers), None))

    def index(self, name="widget", **how):
        return self.ask("GET", f"index/{index_path(name)}", **how)

    def lines(self, name="widget", **who):
        reply = self.index(name, **who)
        assert reply.status == 200, reply.text
        return {line["vers"]: line for line in map(json.loads, reply.body.splitlines())}

    def calls_for(self, name="widget"):
        """The calls to GitLab that one index request makes."""
        self.gitlab.requests.clear()
        self.lines(name)
        return sorted(self.gitlab.calls)

    def publish(self, name, version, who=None, **fields):
        return self.ask("PUT", "api/v1/crates/new", crates.publish_body(name, version, **fields), **(who or {}))

    def yank(self, version="1.0.0", **who):
        return self.ask("DELETE", f"api/v1/crates/widget/{version}/yank", **who)

    def unyank(self, version="1.0.0", **who):
        return self.ask("PUT", f"api/v1/crates/widget/{version}/unyank", **who)


@contextmanager
def moto_server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield "http://{}:{}".format(*server.get_host_and_port())
    finally:
        server.stop()


def create_table(name, endpoint_url):
    client = boto3.client("dynamodb", endpoint_url=endpoint_url)
    client.create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "pk", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    return client


def lockpoint(*arguments, **environment):
    command = [sys.executable, "-m", "lockpoint", *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)


@contextmanager
def lockpoint_serve(log, *arguments, program=(sys.executable, "-m", "lockpoint"), **environment):
    """`lockpoint serve` in a process of its own, writing to the file `log`. Yields its URL."""
    command = [*program, "serve", "--port", "0", *map(str, arguments)]
    with log.open("w") as sink, log.open() as written:
        process = subprocess.Popen(command, env={**os.environ, **environment}, stderr=sink, stdout=sink)
        try:
            text = ""
            while not (url := re.search(r"Serving on (\S+) ", text := text + written.read())):
                try:
                    process.wait(0.02)
                except subprocess.TimeoutExpired:
                    continue
                raise AssertionError(log.read_text())
            yield url[1]
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()


class Cargo:
    """Real Cargo with a home of its own, in which crates.io is a folder that holds `itoa` 1.0.0."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "cargo-home"
        itoa = folder / "crates-io" / "itoa"
        (itoa / "src").mkdir(parents=True)
        (itoa / "Cargo.toml").write_text('[package]\nname = "itoa"\nversion = "1.0.0"\n')
        (itoa / "src" / "lib.rs").write_text("pub const N: u8 = 7;\n")
        (itoa / ".cargo-checksum.json").write_text(json.dumps({"files": {}, "package": "7" * 64}))
        self.home.mkdir()
        self.configure(None)

    def configure(self, token, extra="", **indexes):
        self._tokens = {f"CARGO_REGISTRIES_{name.upper()}_TOKEN": token for name in indexes if token}
        (self.home / "config.toml").write_text(
            '[source.crates-io]\nreplace-with = "local"\n'
            f'[source.local]\ndirectory = "{self.folder / "crates-io"}"\n'
            '[registry]\nglobal-credential-providers = ["cargo:token"]\n[registries]\n'
            + "".join(f'{name} = {{ index = "{url}" }}\n' for name, url in indexes.items())
            + extra
        )

    def new(self, name, version="1.0.0", manifest="", **sources):
        """`manifest` goes after the package's name and version; `lib` or `main` is Rust."""
        crate = self.folder / f"{name}-{version}"
        (crate / "src").mkdir(parents=True)
        head = f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n'
        (crate / "Cargo.toml").write_text(head + manifest)
        for file, text in (sources or {"lib": ""}).items():
            (crate / "src" / f"{file}.rs").write_text(text)
        return crate

    def _run(self, crate, arguments, succeeds):
        environment = {**os.environ, **self._tokens, "CARGO_HOME": str(self.home)}
        done = subprocess.run(["cargo", *arguments], cwd=crate, env=environment, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done

    def __call__(self, crate, *arguments, succeeds=True):
        done = self._run(crate, arguments, succeeds)
        return done.stdout if succeeds else done.stderr

    def messages(self, crate, *arguments):
        """What a command that succeeds says on stderr."""
        return self._run(crate, arguments, succeeds=True).stderr


def locked(crate):
    """The packages of the crate's lockfile, by name."""
    packages = tomllib.loads((crate / "Cargo.lock").read_text())["package"]
    return {package["name"]: package for package in packages}


def needing(**registries):
    """A manifest's dependencies on version 1 of each crate, from the registry of that name."""
    lines = (f'{name} = {{ version = "1", registry = "{registry}" }}\n' for name, registry in registries.items())
    return "[dependencies]\n" + "".join(lines)


def documented(page, language, containing, url):
    """One of the manual's own code blocks, pointed at `url`."""
    text = (ROOT / "docs" / page).read_text()
    (block,) = [each for each in re.findall(rf"```{language}\n(.*?)```", text, re.S) if containing in each]
    return block.replace("shim.example.com", "shim.example.test").replace("https://crates.example.com", url)


def index_url(url, scope=PROJECT):
    return f"sparse+{url}/gitlab/{scope}/-/index/"


def add_history(gitlab, project):
    """2,000 old releases in 100 crates. Returns the crates' names."""
    names = [f"crate-{number:03}" for number in range(100)]
    for minor in range(20):
        for name in names:
            gitlab.add_release(project, name, f"1.{minor}.0", age_days=400 - 10 * minor)
    return names


on_both_tables = pytest.mark.parametrize("table", ["sqlite", "dynamodb"], indirect=True)
