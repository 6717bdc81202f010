"""Verdicts that are kept between runs, by the crate's checksum."""

import hashlib
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from lockpoint.sources.downloads import Release
from lockpoint.sources.verdict import Rebuilt
from lockpoint.times import DAY

_FAILURE_SECONDS = DAY  # the author may yet push the commit or the tag
_UNUSED_SECONDS = 30 * DAY


@cache
def method_id() -> str:
    """Changes with the code that gives verdicts, so that a kept one never outlives a fix."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for pattern in ("sources/*.py", "cargo/*.py", "git/*.py", "toml.py"):
        for file in sorted(package.glob(pattern)):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


class VerdictCache:
    """`settings` stands for whatever else decides where a source comes from. A cache that fails only costs time."""

    def __init__(self, folder: Path, settings: str) -> None:
        self._folder, self._settings = folder / method_id(), settings
        with suppress(OSError):
            for other in folder.iterdir():
                if other != self._folder and time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other)

    def _file(self, release: Release) -> Path:
        return self._folder / hashlib.sha256(repr((tuple(release), self._settings)).encode()).hexdigest()

    def get(self, release: Release) -> Rebuilt | None:
        file = self._file(release)
        with suppress(OSError, ValueError):
            result = msgspec.json.decode(file.read_bytes(), type=Rebuilt)
            if result.passed or time.time() - file.stat().st_mtime < _FAILURE_SECONDS:
                return result
        return None

    def put(self, release: Release, result: Rebuilt) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(msgspec.json.encode(result))
            Path(file.name).replace(self._file(release))
