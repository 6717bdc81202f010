"""Binaries that were built with cargo-auditable."""

import struct
import subprocess
import sys
import zlib

from lockpoint.inputs.local import read_input
from lockpoint.inputs.parse import parse_input
from tests.support.documents import auditable
from tests.support.needs import need_program
from tests.support.stores import cli, fails

LIST = auditable("a 1.0.0", "b 1.0.0+x")


def binary(folder, section):
    """A real executable, with the section that cargo-auditable would add."""
    (folder / "section").write_bytes(section)
    flags = ["--add-section", f".dep-v0={folder / 'section'}"]
    subprocess.run([need_program("objcopy"), *flags, need_program("true"), folder / "binary"], check=True)
    return folder / "binary"


def test_a_binary_is_read_here_and_refused_by_a_server(tmp_path):
    path = binary(tmp_path, zlib.compress(LIST))
    assert read_input(path) == LIST
    with fails("invalid_lockfile", "This is a binary"):
        parse_input(path.read_bytes())


def test_reading_a_binary_adds_nothing_to_the_commands_output(store):
    said = cli("find", sys.executable, "--store", store.path, status=2).stderr
    assert said.startswith("error[invalid_lockfile]") and said.count("\n") == 1


def test_a_binary_without_a_sound_list_says_so(tmp_path):
    with fails("invalid_lockfile", "Build it with cargo-auditable"):
        read_input(need_program("true"))
    with fails("invalid_lockfile", "damaged"):
        read_input(binary(tmp_path, b"not zlib"))
    with fails("invalid_lockfile", "not a whole"):
        read_input(b"MZ and no more")
    with fails("too_large"):
        parse_input(read_input(binary(tmp_path, zlib.compress(b"{" + b" " * (40 << 20)))))


def universal(*lists):
    """A Mach-O program of 16 KiB for each list, in one file. One with no list has another section in its place."""
    size, processors = 1 << 14, [(0x01000007, 3), (0x0100000C, 0)]
    table, programs = struct.pack(">2I", 0xCAFEBABE, len(lists)), b""
    for number, (processor, text) in enumerate(zip(processors, lists, strict=True), 1):
        table += struct.pack(">5I", *processor, number * size, size, 14)
        content, name = zlib.compress(text), b".dep-v0" if text else b"__data"
        commands = struct.pack("<2I16s4Q4I", 0x19, 152, b"__DATA", 0, size, 0, size, 3, 3, 1, 0)
        commands += struct.pack("<16s16s2QI28x", name, b"__DATA", 512, len(content), 512)
        start = struct.pack("<8I", 0xFEEDFACF, *processor, 2, 1, len(commands), 0, 0) + commands
        programs += (start.ljust(512, b"\0") + content).ljust(size, b"\0")
    return table.ljust(size, b"\0") + programs


def test_every_architecture_of_a_universal_binary_is_read():
    data = universal(auditable("a 1.0.0", "intel 1.0.0"), auditable("arm 1.0.0", "a 1.0.0"))
    assert [each.name for each in parse_input(read_input(data)).releases] == ["a", "arm", "intel"]
    with fails("invalid_lockfile", "One architecture"):
        read_input(universal(LIST, b""))
    with fails("invalid_lockfile", "not a whole"):
        read_input(data[: 2 << 14])
