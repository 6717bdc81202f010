"""`.crate` files: a gzipped tar with one top folder."""

import gzip
import io
import re
import shutil
import stat
import tarfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from zlib_ng import zlib_ng
from zlib_ng.gzip_ng import GzipNGFile

from lockpoint.errors import LockpointError

MAX_UNPACKED_BYTES = 512 << 20
MAX_MEMBERS = 30_000
_MAX_PADDING_BYTES = 4 << 20
_MAX_HEADER_BYTES = 32 << 20
_MAX_MEMBER_HEADER_BYTES = 1 << 20
_MAX_PAX_FIELDS = 10 * MAX_MEMBERS
_TOOL_SETTINGS = {".cargo", "rust-toolchain", "rust-toolchain.toml"}
_TYPE, _MAGIC, _NAME_PREFIX = slice(156, 157), slice(257, 265), 345  # places in a tar header
_PAX_NAME_OR_SIZE = re.compile(rb"(path|size|GNU\.sparse\.[a-z]{1,20})=(.*)")
_ZLIB_NG_ERROR: Any = zlib_ng.error  # its type stub takes this class for an instance
_BROKEN_GZIP = (gzip.BadGzipFile, EOFError, OverflowError, zlib.error, _ZLIB_NG_ERROR)
_BROKEN = (*_BROKEN_GZIP, tarfile.TarError, RecursionError, ValueError)


class ArchiveMember(NamedTuple):
    """A member of the archive, without its times, owner and permissions."""

    kind: str  # "file", or what else it is, in words
    data: bytes  # for a link, its target


Contents = dict[str, tuple[ArchiveMember, ...]]  # by path. Cargo never writes a path twice, but a tar can hold it twice


def _too_large(what: str) -> LockpointError:
    return LockpointError("too_large", f"This .crate {what}. Send its Cargo.lock alone.")


class _Packed(io.RawIOBase):
    """The gzip reader's input. Empty blocks are slow to inflate and give no output, so they have a limit."""

    unpacked = _length = 0

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source

    def seekable(self) -> bool:
        return True  # forwards, which needs only reads

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._source.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        self._length += len(data)
        if self._length > self.unpacked + _MAX_PADDING_BYTES:
            raise _too_large(f"has over {_MAX_PADDING_BYTES >> 20} MiB that unpack to nothing")
        buffer[: len(data)] = data
        return len(data)


class _Unpacker(GzipNGFile):
    """A gzip stream that checks the limits before each read, so that a bomb costs no time or memory."""

    in_headers = True
    member_header_bytes = _header_bytes = 0

    def __init__(self, source: IO[bytes]) -> None:
        self._packed = _Packed(source)
        super().__init__(fileobj=self._packed, mode="rb")  # type: ignore[no-untyped-call]

    def read(self, size: int | None = -1) -> bytes:
        if self.in_headers:  # tarfile keeps every extended header in memory, whatever its size
            self._header_bytes += size or 0
            if self._header_bytes > _MAX_HEADER_BYTES:
                raise _too_large(f"has over {_MAX_HEADER_BYTES >> 20} MiB of names and headers")
            self.member_header_bytes += size or 0
            if self.member_header_bytes > _MAX_MEMBER_HEADER_BYTES:
                raise _too_large(f"has over {_MAX_MEMBER_HEADER_BYTES >> 20} MiB of names and headers for one file")
        self.check((size or 0) + super().seek(0, io.SEEK_CUR))
        return super().read(size)

    def check(self, end: int) -> None:
        self._packed.unpacked = max(end, self._packed.unpacked)
        if end > MAX_UNPACKED_BYTES:
            raise _too_large(f"unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB")


def _members(archive: tarfile.TarFile, stream: _Unpacker) -> Iterator[tarfile.TarInfo]:
    pax_fields = 0
    for count, member in enumerate(archive, 1):
        pax_fields += len(member.pax_headers)
        if pax_fields > _MAX_PAX_FIELDS:
            raise _too_large(f"has over {_MAX_PAX_FIELDS:,} fields in its headers")
        if count > MAX_MEMBERS:
            raise _too_large(f"holds over {MAX_MEMBERS:,} files")
        stream.check(member.offset_data + member.size)
        stream.in_headers = False
        yield member
        stream.in_headers, stream.member_header_bytes = True, 0
    stream.in_headers = False
    while stream.read(1 << 20):  # only the end of the stream proves its checksum
        pass


@contextmanager
def open_crate(source: IO[bytes]) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
    """The archive and its members, which must be read in order. Past the limits, reading raises `too_large`."""
    try:
        stream = _Unpacker(source)
        with stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            yield archive, _members(archive, stream)
    except _BROKEN as error:
        message = f"This file is not a whole .crate ({error}). Download it again."
        raise LockpointError("invalid_lockfile", message) from error


def read_members(source: IO[bytes], names: Collection[str], limit: int) -> dict[str, bytes]:
    """Those of the files `names` that the crate's top folder has. A file over `limit` bytes is refused."""
    found: dict[str, bytes] = {}
    with open_crate(source) as (archive, members):
        for member in members:
            name = "/".join(PurePosixPath(member.name).parts[1:])
            if name not in names or not member.isfile():
                continue
            if member.size > limit:
                raise LockpointError("too_large", f"The {name} in this .crate is over {limit >> 20} MiB.")
            file = archive.extractfile(member)
            data = file.read() if file else b""
            if found.setdefault(name, data) != data:
                message = f"This .crate holds two different {name} files. Send the one that you mean."
                raise LockpointError("invalid_lockfile", message)
    return found


def read_member(source: IO[bytes], name: str, limit: int) -> bytes | None:
    return read_members(source, [name], limit).get(name)


def _padded(size: int) -> int:
    return size + -size % tarfile.BLOCKSIZE


def _is_plain(member: tarfile.TarInfo, headers: bytes) -> bool:
    """Whether these headers give a file or folder with the same name and size to Cargo as to Python.

    The two disagree on sparse files, folders with a size, and unusual or repeated extended headers. Each can hide
    a file from one of them.
    """
    extension, header = headers[: -tarfile.BLOCKSIZE], headers[-tarfile.BLOCKSIZE :]
    if header[_TYPE] not in ((tarfile.DIRTYPE,) if member.isdir() else (tarfile.REGTYPE, tarfile.AREGTYPE)):
        return False
    if (member.isdir() and member.size) or (header[_NAME_PREFIX] and header[_MAGIC] != tarfile.POSIX_MAGIC):
        return False
    if not extension:
        return True
    size = tarfile.TarInfo.frombuf(extension[: tarfile.BLOCKSIZE], "utf-8", "replace").size
    records = extension[tarfile.BLOCKSIZE :]
    if len(records) != _padded(size) or extension[_MAGIC] not in (tarfile.GNU_MAGIC, tarfile.POSIX_MAGIC):
        return False
    if extension[_TYPE] != tarfile.XHDTYPE:
        return extension[_TYPE] == tarfile.GNUTYPE_LONGNAME
    path = [(b"path", member.name.encode(errors="replace") + b"/" * member.isdir())]
    return _PAX_NAME_OR_SIZE.findall(records) == (path if "path" in member.pax_headers else [])


def _entry(member: tarfile.TarInfo, data: bytes, is_plain: bool) -> ArchiveMember:
    if member.issym() or member.islnk():
        return ArchiveMember(
            "symbolic link" if member.issym() else "hard link", member.linkname.encode(errors="replace")
        )
    if is_plain and member.mode & (stat.S_ISUID | stat.S_ISGID):
        return ArchiveMember("set-user-id or set-group-id file", data)
    return ArchiveMember("file" if is_plain else "special file", data)


def read_contents(crate: bytes) -> Contents:
    """A crate's members, folders aside. The first gives the top folder, and a path outside it starts with `../`.

    Whatever Cargo might unpack in another way is a special file, as are any bytes after the last member.
    """
    contents: Contents = {}
    top, end = None, 0
    with open_crate(io.BytesIO(crate)) as (_, members):
        listed = list(members)  # first, since it checks the limits
        tar = zlib.decompressobj(wbits=31).decompress(crate)  # only the first gzip member, as Cargo reads no other
        for member in listed:
            headers, data_end = tar[end : member.offset_data], member.offset_data + member.size
            is_plain = data_end <= len(tar) and _is_plain(member, headers)
            end = _padded(data_end)
            if not (is_plain and member.isdir()):
                top = top or member.name.partition("/")[0] + "/"
                path = member.name.removeprefix(top) if member.name.startswith(top) else f"../{member.name}"
                entry = _entry(member, tar[member.offset_data : data_end] if member.isfile() else b"", is_plain)
                contents[path] = (*contents.get(path, ()), entry)
    if rest := tar[end:].strip(b"\0"):  # Python stops at a header that it cannot read, where Cargo may go on
        contents["../(after the last file)"] = (ArchiveMember("special file", rest),)
    return contents


def replace_member(crate: bytes, name: str, data: bytes) -> bytes:
    """The same crate, with `data` as the file `name` of its top folder."""
    result = io.BytesIO()
    with (
        open_crate(io.BytesIO(crate)) as (archive, members),
        gzip.GzipFile(fileobj=result, mode="wb", mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as copy,
    ):
        for member in members:
            if PurePosixPath(member.name).parts[1:] == (name,):
                member.size = len(data)
                copy.addfile(member, io.BytesIO(data))
            else:
                copy.addfile(member, archive.extractfile(member))
    return result.getvalue()


def unpack(source: IO[bytes], folder: Path) -> None:
    """Write the regular files of the crate's top folder into `folder`.

    Cargo's and rustup's settings are left out, since they can name programs to run.
    """
    with open_crate(source) as (archive, members):
        for member in members:
            path = PurePosixPath(member.name)
            if ".." in path.parts:
                raise tarfile.TarError("a path in it leads out of its folder")
            if member.isfile() and len(path.parts) > 1 and _TOOL_SETTINGS.isdisjoint(map(str.lower, path.parts)):
                target = folder.joinpath(*path.parts[1:])
                try:  # not by `extract`, whose safe filter Debian 12's Python lacks
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
                except OSError as error:
                    raise tarfile.TarError(f"{member.name!r} cannot be unpacked: {error.strerror}") from error
