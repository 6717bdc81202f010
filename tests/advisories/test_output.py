"""SARIF, Markdown and text, with a stranger's words in them."""

import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt

from tests.support.needs import ROOT, need_tool

ONE, TWO = "RUSTSEC-2024-0001", "RUSTSEC-2024-0002"
TITLE = "a | b <img src=x> [c](https://evil.invalid) `d` *e* _f_ {0} @team #1 &amp; \\ \x1b[2J \u202e"
SHOWN = TITLE.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")


@pytest.fixture
def file(world):
    for release in ("acorn 1.0.0", "acorn 1.0.1", "acorn 2.0.0", "birch_tree 1.0.0"):
        world.publish(release)
    world.db.add(ONE, "acorn", ">= 1.0.1", title=TITLE, url="https://example.invalid/a) <b>")
    world.db.add(TWO, "birch_tree", informational="unmaintained", url="javascript:alert(1)")
    world.sync()
    return world.lock("acorn 2.0.0", "acorn 1.0.0", "birch_tree 1.0.0", folder="my app")


def sarif_run(result):
    [log] = result.objects
    jsonschema.validate(log, json.loads(Path(need_tool("sarif/schema.json")).read_text()))
    [run] = log["runs"]
    return run


def test_sarif_is_valid_and_points_at_each_packages_line(world, file, monkeypatch):
    (world.folder / ".git").mkdir()
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir(file.parent)
    run, lines = sarif_run(world.audit("--format", "sarif")), file.read_text().splitlines()
    places = [each["locations"][0]["physicalLocation"] for each in run["results"]]
    assert [(each["ruleId"], each["level"]) for each in run["results"]] == [(ONE, "error"), (TWO, "note")]
    assert {each["artifactLocation"]["uri"] for each in places} == {"my%20app/Cargo.lock"}
    assert [lines[each["region"]["startLine"] - 1 :][:2] for each in places] == [
        ['name = "acorn"', 'version = "1.0.0"'],
        ['name = "birch_tree"', 'version = "1.0.0"'],
    ]
    message = run["results"][0]["message"]["text"]
    assert r"\[c\](https" in message and "{{0}}" in message and "cargo update -p acorn@1.0.0 --precise 1.0.1" in message
    assert [each["helpUri"] for each in run["tool"]["driver"]["rules"]] == [
        "https://example.invalid/a%29%20%3Cb%3E",
        f"https://rustsec.org/advisories/{TWO}.html",
    ]


def test_an_input_that_was_not_audited_fails_the_sarif_run_and_shows_in_markdown(world, file):
    run = sarif_run(world.audit(file, "missing.lock", "--format", "sarif", status=2))
    assert len(run["results"]) == 2 and not run["invocations"][0]["executionSuccessful"]
    assert "**Not audited:**" in world.audit("missing.lock", "--format", "markdown", status=2).stdout


def test_markdown_shows_a_strangers_text_as_text(world, file):
    markdown = world.audit(file, "--format", "markdown").stdout
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    texts = "".join(each.content for each in inline if each.type == "text")
    assert SHOWN in texts.replace("\u2060", "") and not re.search(r"@team|#1|https://", texts)
    assert [each.attrs["href"] for each in inline if each.type == "link_open"] == [
        "https://example.invalid/a%29%20%3Cb%3E",
        f"https://rustsec.org/advisories/{TWO}.html",
    ]
    assert [each for each in inline if each.type in ("html_inline", "image", "em_open")] == []
    assert tokens[-1].content == "cargo update -p acorn@1.0.0 --precise 1.0.1\n"


def test_a_terminal_gets_no_control_characters(world, file):
    text = world.audit(file).stdout
    assert SHOWN in text and text.replace("\n", "").isprintable()


def test_json_is_a_format_too(world, file):
    assert world.audit(file, "--format", "json").stdout == world.audit(file, "--json").stdout
    assert world.audit("--format", "json", "--min-age", "soon", status=2).objects[0]["error"]
    world.audit(file, "--json", "--format", "sarif", status=2)


def test_the_docs_github_workflows_pass_actionlint():
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    workflows = [each for each in re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL) if "runs-on:" in each]
    assert any("lockpoint audit" in each for each in workflows)
    for each in workflows:
        done = subprocess.run([need_tool("checkers/bin/actionlint"), "-"], input=each, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_worker_processes_give_the_same_output_in_the_same_order(world, file, monkeypatch):
    for number in range(20):
        world.lock(*(["acorn 1.0.0"] if number % 3 else ["acorn 1.0.1"]), folder=f"many/{number}")
    (world.folder / "many/7/Cargo.lock").write_text("broken")
    (world.folder / "many/8/deny.toml").write_text(f'[advisories]\nignore = ["{ONE}"]')
    alone = world.audit("many", "--json", "--min-age", "1d", status=2).objects
    monkeypatch.setattr("lockpoint.apps.cli.audit.FILES_FOR_WORKERS", 2)
    assert world.audit("many", "--json", "--min-age", "1d", status=2).objects == alone and len(alone) == 20
