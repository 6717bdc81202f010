"""Lockfiles as inputs: encoded, cut off, another tool's, and found in folders."""

import io

import pytest

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.inputs.files import lockfiles_under
from lockpoint.inputs.local import read_input
from lockpoint.inputs.parse import parse_input
from tests.support.indexes import lockfile
from tests.support.stores import fails


@pytest.fixture
def commit(index, store):
    index.publish("a", "1.0.0")
    index.publish("b", "1.0.0+x")
    store.sync()


def test_an_encoded_lockfile_is_answered_as_the_file_is(store, commit, tmp_path):
    data = lockfile("a 1.0.0", "b 1.0.0+x")
    encoded = store.client.encode(data)["encoded"]
    (tmp_path / "encoded").write_text(f"{encoded}\r\n")
    for ask in (store.client.find, store.audit):
        assert ask(encoded) == ask(tmp_path / "encoded") == ask(data)
        with fails("invalid_recipe", "cut short"):
            ask(encoded[:-3])


def test_a_lockfile_that_may_be_cut_off_gets_a_warning(store, commit):
    for ask in (store.client.find, store.audit):
        [warning] = ask(lockfile("a 1.0.0 none"))["warnings"]
        assert "cut off" in warning


@pytest.mark.parametrize("name", ["a-first", "middle", "the-last"])
def test_a_lockfile_that_is_cut_off_at_any_line_never_loses_a_package_unnoticed(tmp_path, name):
    text = lockfile("acorn 1.0.0", "birch 1.0.0", "pine 1.0.0").replace(b'"app"', f'"{name}"'.encode())
    text = text.replace(b'"0.1.0"\n', b'"0.1.0"\ndependencies = ["acorn", "birch", "pine"]\n')
    lines = render_lockfile(parse_lockfile(text)).splitlines(keepends=True)
    (tmp_path / "Cargo.toml").write_text(f'package.name = "{name}"\ndependencies.acorn = "1"\n')
    last_source = max(number for number, line in enumerate(lines) if line.startswith(b"source"))
    for count in range(last_source):  # cut at that very line, the last package reads as a path dependency
        (tmp_path / "Cargo.lock").write_bytes(b"".join(lines[:count]))
        with fails("invalid_lockfile"):
            parse_input(read_input(tmp_path))


def test_a_project_with_no_dependencies_passes(tmp_path):
    (tmp_path / "Cargo.lock").write_bytes(render_lockfile(parse_lockfile(lockfile())))
    (tmp_path / "app").mkdir()
    for path, text in (("app/Cargo.toml", 'package.name = "app"'), ("Cargo.toml", 'workspace.members = ["app"]')):
        (tmp_path / path).write_text(text)
        assert parse_input(read_input(tmp_path)).releases == {}


def test_another_tools_lockfile_is_refused_although_its_packages_look_like_cargos():
    with fails("invalid_lockfile", "another tool's"):
        parse_input(b'[[package]]\nname = "six"\nversion = "1.16.0"\n[metadata]\ncontent-hash = "ab"\n')


def test_a_search_leaves_out_cargos_folders_and_no_project(tmp_path):
    projects = ["app", "app/tools/target", "package/real", "tagged"]
    others = ["app/target/tests/trybuild/app", "out/package/app-0.1.0", "build/tests/app"]
    for folder in projects + others:
        (tmp_path / folder).mkdir(parents=True)
        for name in ("Cargo.toml", "Cargo.lock"):
            (tmp_path / folder / name).touch()
    for mark in ("out/package/app-0.1.0/Cargo.toml.orig", "build/.rustc_info.json", "tagged/CACHEDIR.TAG"):
        (tmp_path / mark).touch()
    assert list(lockfiles_under(tmp_path)) == [tmp_path / each / "Cargo.lock" for each in projects]


def test_a_file_that_is_open_as_text_is_refused_by_name(tmp_path):
    (tmp_path / "a.crate").write_bytes(b"\x1f\x8b\xff")
    with (tmp_path / "a.crate").open() as file, fails("invalid_request", "open as text"):
        read_input(file)


def test_a_stream_that_gives_a_few_bytes_at_a_time_is_read_whole():
    class Trickling(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 3))

    assert read_input(Trickling(lockfile("a 1.0.0"))) == lockfile("a 1.0.0")
