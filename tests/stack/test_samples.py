"""Every sample in events/, on the source in this process and on the built artifacts."""

import base64
import json
import subprocess
from contextlib import nullcontext

import pytest

from lockpoint.blobs.location import open_blobs
from tests.stack.deployment import sample
from tests.stack.emulator import SITE, built_functions, runtime_python
from tests.stack.watching import Watching
from tests.stack.world import LOCKFILE, UPLOAD, whole_stack
from tests.support.indexes import lockfile
from tests.support.needs import ROOT
from tests.support.stores import Store


@pytest.fixture(scope="module", params=["source", "built"])
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    built = request.param == "built" and runtime_python()
    with whole_stack(folder) as world, built_functions(world.stack, folder) if built else nullcontext():
        world.stack.fill({"all": True})
        world.watching = Watching(world.stack)
        yield world


def text(world, event):
    reply = world.stack.gateway(event)
    assert reply["statusCode"] == 200, reply
    return base64.b64decode(reply["body"]).decode() if reply["isBase64Encoded"] else reply["body"]


def body(world, event):
    return json.loads(text(world, event))


def check_mirror(world, event):
    commit = world.index.publish("gadget", "1.0.0")
    report = world.stack.invoke("mirror", event)
    assert (report["outcome"], report["commits"], report["head"]) == ("synced", 1, commit)


def check_backfill(world, event):
    state = world.stack.invoke("backfill", event)
    assert (state["next"], state["complete"]) == ("done", True)


def check_query_find(world, event):
    answer = body(world, event)
    assert (answer["commit"], answer["exact"]) == (world.index.answer, True)
    assert answer["index_url"] == f"sparse+https://api.example.com/index/{answer['recipe']}/"


def check_query_resolve(world, event):
    assert body(world, event)["commit_hash"] == world.index.answer


def check_query_status(world, event):
    assert body(world, event)["head"] == world.index.tip


def check_query_page(world, event):
    assert "page/main.js" in text(world, event)


def check_query_openapi(world, event):
    assert body(world, event)["servers"] == [{"url": "https://api.example.com"}]


def check_index_config(world, event):
    config = body(world, event)
    assert (config["dl"], config["auth-required"]) == ("https://api.example.com/index/downloads", True)


def check_index_crate(world, event):
    assert body(world, event)["vers"] == "1.0.0"


def check_upload(world, event):
    stack, bucket = world.stack, world.stack.outputs["UploadBucket"]
    stack.client("s3").delete_object(Bucket=bucket, Key="results/my app/Cargo.lock.json")
    stack.invoke("upload", json.loads(json.dumps(event).replace("lockpoint-uploadbucket", bucket)))
    assert stack.result(UPLOAD)["commit"] == world.index.answer


check_upload_replay = check_upload


def check_watch_upload(world, event):
    stack, bucket = world.stack, world.stack.outputs["UploadBucket"]
    stack.client("s3").put_object(Bucket=bucket, Key="watched/my app/Cargo.lock", Body=LOCKFILE)
    stack.invoke("watch", json.loads(json.dumps(event).replace("lockpoint-uploadbucket", bucket)))
    audit = json.load(stack.client("s3").get_object(Bucket=bucket, Key="audits/my app/Cargo.lock.json")["Body"])
    assert (audit["packages"], audit["findings"]) == (1, [])


def check_watch_advisory(world, event):
    watching = world.watching
    watching.watch({"advised.lock": LOCKFILE})
    world.advisories.add("RUSTSEC-2024-0001", "widget", ">=1.1.0")
    world.advisories.sync(open_blobs(world.stack.outputs["Store"]))  # announces nothing
    world.stack.invoke("watch", event)
    watching.deliver()
    assert ("watched/advised.lock", "New: vulnerable widget 1.0.0 (RUSTSEC-2024-0001).") in watching.summaries()
    world.advisories.write({"crates/widget/RUSTSEC-2024-0001.md": None})
    world.advisories.sync(open_blobs(world.stack.outputs["Store"]))


def check_source(world, event):
    """With the watch function's sample, which is the notice that the verdict leads to."""
    stack, watching = world.stack, world.watching
    locked = world.forge.publish("sprocket", {"src/lib.rs": "fn two() {}"})
    stack.invoke("mirror", sample("mirror"))
    watching.watch({"sprocket.lock": lockfile(locked)})
    stack.invoke("source", json.loads(json.dumps(event).replace("0" * 64, locked.split()[2])))
    assert body(world, sample("query-source"))["differences"] == ["src/lib.rs"]
    [notice] = watching.messages(watching.queue)
    assert notice == sample("watch-verdict")["Records"][0]["body"]
    stack.invoke("watch", sample("watch-verdict"))
    watching.deliver()
    assert ("watched/sprocket.lock", "New: source_differs sprocket 1.0.0.") in watching.summaries()


def check_watch_yank(world, event):
    watching = world.watching
    watching.put("yanked.lock", LOCKFILE)
    watching.deliver()
    world.index.yank("widget", "1.0.0")
    Store(world.stack.outputs["Store"], world.index.path).sync()  # moves the head, and announces nothing
    world.stack.invoke("watch", event)
    watching.deliver()
    assert ("watched/yanked.lock", "New: yanked widget 1.0.0.") in watching.summaries()


def check_gitlab_config(world, event):
    assert body(world, event)["api"] == "https://crates.example.com/gitlab/acme/crates/-"


def check_gitlab_index(world, event):
    assert body(world, event)["cksum"] == world.release.checksum


def check_gitlab_warm(world, event):
    [report] = world.stack.invoke("warm", event)["projects"]
    assert report["releases"] == 1


SAMPLES = {each.stem for each in ROOT.glob("events/*.json")} - {"query-source", "watch-verdict"}  # see check_source


@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_sample(world, name):
    globals()[f"check_{name.replace('-', '_')}"](world, sample(name))


def test_every_module_of_the_functions_imports_with_the_layers_libraries_alone():
    """Handlers import some modules only on first use, which no sample might reach."""
    program = (
        "import importlib, pkgutil, jwt.algorithms, lockpoint.apps.lambdas as lambdas, lockpoint.apps.web as web\n"
        "assert jwt.algorithms.has_crypto\n"
        "for package in (lambdas, web):\n"
        "  for each in pkgutil.walk_packages(package.__path__, package.__name__ + '.'):\n"
        "    print(importlib.import_module(each.name).__name__)"
    )
    done = subprocess.run([runtime_python(), "-B", "-c", program], cwd=SITE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "lockpoint.apps.web.oidc" in done.stdout


def test_the_layer_is_precompiled_and_fits():
    runtime_python()
    for source in SITE.rglob("*.py"):
        bytecode = source.parent / "__pycache__" / f"{source.stem}.cpython-313.pyc"
        assert bytecode.read_bytes()[4] == 1, "valid whatever the file times: hash-based and unchecked"
    assert not {"click", "waitress", "tqdm", "moto", "pytest"} & {each.name for each in SITE.iterdir()}
    assert sum(each.stat().st_size for each in SITE.rglob("*")) < 250e6
