"""Compiled models in the user's cache folder, each named by a hash of all that it was made from."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from gamut import _command
from gamut._runtime import Error, Session, machine, version


def folder() -> Path:
    if chosen := os.environ.get("GAMUT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gamut"


def _digest(source: bytes | Path) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    try:
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"  # compiling says why


def _path_for(sources: Sequence[bytes | Path], flags: list[str], threads: int) -> Path:
    # Builds between releases share a version number.
    recipe = [version, _command.program().stat().st_size, machine(threads), flags, *map(_digest, sources)]
    return folder() / f"{_digest(json.dumps(recipe).encode())}.gamut"


def load(sources: Sequence[bytes | Path], flags: list[str], threads: int, write: Callable[[Path], object]) -> Session:
    """`write` compiles the model, which one process does while any others wait."""
    path = _path_for(sources, flags, threads)
    with suppress(Error):  # it is not there yet, or is damaged
        return Session(path, threads, "")
    try:
        # The files are native code, so no other user may write them.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("a")
    except OSError as error:
        raise Error(f"cannot write in {path.parent}: {error.strerror}; name another folder in GAMUT_CACHE") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with suppress(Error):
                return Session(path, threads, "")
            write(fresh := path.with_suffix(".new"))
            # A source that was replaced meanwhile must not be filed under its old contents.
            if _path_for(sources, flags, threads) != path:
                session = Session(fresh, threads, "")
                fresh.unlink()
                return session
            fresh.replace(path)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing would leave it held by a child that was forked meanwhile
    return Session(path, threads, "")
