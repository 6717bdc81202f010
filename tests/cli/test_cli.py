import os
import pty
import re
import signal
import subprocess
import sys
import threading

import click
import pytest
from click.testing import CliRunner

from lockpoint.apps.cli.main import COMMANDS, main
from tests.support.git_server import git_server
from tests.support.indexes import lockfile
from tests.support.needs import need_program
from tests.support.stores import cli, crate_file, interruptible, served

pytestmark = pytest.mark.slow


@pytest.fixture
def filled(index, store):
    store.old = index.publish("a", "1.0.0")
    index.squash()
    index.publish("a", "1.1.0")
    store.new = index.publish("b", "1.0.0")
    return store


def test_sync_says_first_what_it_will_fetch_and_then_what_it_holds(filled):
    flags = ["--store", filled.path, "--index", filled.index]
    assert "Nothing is mirrored" in cli("status", "--store", filled.path).stdout
    result = cli("sync", "--all", *flags)
    assert "Fetching 2 segments: 5 commits." in result.stderr
    assert filled.new in result.stdout and "2 segments, complete" in result.stdout
    assert cli("sync", "--json", *flags).objects[0]["writes"] == 0


@pytest.mark.parametrize(
    "flags",
    [
        ["--since", "last week"],
        ["--since", "2024-02-01", "--until", "2024-01-01"],
        ["--index", "no-such-folder"],
        ["--index", ""],
        ["--no-such-flag"],
    ],
)
def test_bad_sync_options_are_named(filled, flags):
    result = cli("sync", "--store", filled.path, "--index", filled.index, "--json", *flags, status=2)
    assert result.objects[0]["error"]["code"] == "invalid_request"


@pytest.mark.parametrize("command", ["sync", "check"])
def test_an_empty_index_does_not_mean_crates_io(filled, command):
    assert "empty" in cli(command, "--store", filled.path, "--index", "", status=2).stderr


def test_ctrl_c_stops_a_sync_and_the_next_one_continues(tmp_path, filled):
    fetching, interrupted = threading.Event(), threading.Event()

    def held_back(body):
        if filled.client.status()["jobs"]:
            fetching.set()
            interrupted.wait(60)
        return body

    with git_server(tmp_path) as server:
        flags = ["sync", "--all", "--store", filled.path, "--index", f"{server.url}/index.git"]
        server.tamper = held_back
        with interruptible(*flags) as process:
            assert fetching.wait(60)
            process.send_signal(signal.SIGINT)
            interrupted.set()
            assert "Traceback" not in process.stderr.read() and process.wait() == 130
        assert "adding   1 segment of" in cli("status", "--store", filled.path).stdout
        cli(*flags)
    assert filled.commit("a 1.0.0") == filled.old


def test_find_takes_files_folders_crates_and_stdin_and_exits_with_the_worst(tmp_path, filled):
    filled.sync()
    good = lockfile("b 1.0.0")
    (tmp_path / "Cargo.lock").write_bytes(good)
    (tmp_path / "a.crate").write_bytes(crate_file({"Cargo.lock": good}))
    (tmp_path / "unknown.lock").write_bytes(lockfile("c 1.0.0"))
    files = ["Cargo.lock", "unknown.lock", "absent", ".", "a.crate", "-"]
    result = cli(
        "find",
        "--json",
        *files,
        cwd=tmp_path,
        input=good.decode(),
        status=2,
        env_extra={"LOCKPOINT_STORE": filled.path},
    )
    assert [each["file"] for each in result.objects] == files
    outcomes = [each.get("commit") or each["error"]["code"] for each in result.objects]
    assert (outcomes, result.stderr) == ([filled.new, "unknown_version", "invalid_lockfile", *[filled.new] * 3], "")


def test_people_are_told_whether_the_commit_will_do_and_how_to_make_it_exact(filled):
    filled.sync()

    def find(*packages, status=0):
        return cli("find", "-", "--store", filled.path, input=lockfile(*packages).decode(), status=status)

    assert "alone should do" in find("b 1.0.0").stdout
    assert re.search(r"a 1.0.0: superseded by 1.1.0.*alone will not do", find("a 1.0.0", "b 1.0.0").stdout, re.S)
    assert f"`lockpoint sync --since DATE --store {filled.path}`" in find("a 1.0.0").stderr
    failure = find("c 1.0.0", status=1)
    assert f"--store {filled.path}`" in failure.stderr and "not all of it" in find("b 1.0.0").stdout
    assert (failure.stdout, failure.stderr[:22]) == ("", "error[unknown_version]")


def test_find_and_status_give_the_same_by_url(filled):
    filled.sync(everything=True)
    with served(filled) as url:
        for packages, status in ((["b 1.0.0"], 0), (["c 1.0.0"], 1)):
            remote, local = (
                cli("find", "-", "--json", *where, input=lockfile(*packages).decode(), status=status).objects[0]
                for where in (["--url", url], ["--store", filled.path])
            )
            remote.pop("index_url", None)
            assert remote == local
        assert cli("status", "--url", url, "--json").objects[0]["head"] == filled.new
        assert (
            "Cannot listen" in cli("serve", "--port", url.rpartition(":")[2], "--store", filled.path, status=2).stderr
        )
    cli("status", "--store", filled.path, env_extra={"LOCKPOINT_URL": url})  # the flag wins
    assert "Cannot reach" in cli("status", "--url", url, status=3).stderr


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal_honours_no_color(tmp_path, no_color):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "lockpoint", "find", "absent", "--store", str(tmp_path)]
    subprocess.run(command, stderr=theirs, env=os.environ | {"NO_COLOR": no_color})
    assert (b"\x1b[" in os.read(ours, 4096)) == (not no_color)


def test_a_crash_does_not_exit_as_if_there_were_no_such_commit(tmp_path, monkeypatch):
    monkeypatch.setattr("lockpoint.client.Client.find", lambda *_: 1 / 0)
    result = CliRunner().invoke(main, ["find", "-", "--store", str(tmp_path), "--json"])
    assert result.exit_code == 3 and '"internal_error"' in result.stdout


def test_bash_completes_commands():
    script = (
        'eval "$(lockpoint completion bash)"; COMP_WORDS=(lockpoint res) COMP_CWORD=1; _lockpoint_completion lockpoint'
    )
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    output = subprocess.check_output([need_program("bash"), "-c", script + '; echo "${COMPREPLY[@]}"'], env=environment)
    assert output == b"restore\n"


def test_every_command_and_option_has_help():
    overview = cli("--help").stdout
    for name, listed in COMMANDS.items():
        command = main.get_command(None, name)
        assert f"$ lockpoint {listed.example}" in " ".join(overview.split())
        command.make_context(name, re.split(" [<>|] ", listed.example)[0].split()[1:])  # its options exist
        assert command.help and all(each.help for each in command.params if isinstance(each, click.Option))
    assert re.fullmatch(r"lockpoint, version \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_the_demo_runs_whatever_the_users_aws_settings():
    need_program("cargo")
    output = cli("demo", env_extra={"AWS_PROFILE": "absent", "LOCKPOINT_STORE": "s3://not-this"}).stdout
    assert "made up" in output and "It wrote Cargo.lock again, byte for byte" in output
    assert "watched/tea-party/Cargo.lock: New: yanked kettle 1.0.0." in output
    assert re.search(r"the verdict is (identical|same_contents)\.\n", output)
    assert "suspicious teapot 0.3.10" in output and "could pass for proc-macro2" in output
