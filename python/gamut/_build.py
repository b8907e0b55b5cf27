"""Tuning and compiling."""

import json
import os
import tempfile
import warnings
from typing import Any, Protocol, Unpack

from gamut import _command
from gamut._flags import Flags, Path, spell, valued
from gamut._runtime import Error


class ModelProto(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = Path | bytes | ModelProto
"""The path of an ONNX or .gir file, the bytes of an ONNX file, or an `onnx.ModelProto`."""


def contents_of(model: Model) -> bytes | None:
    """The bytes of a model that is in memory, and None for a path."""
    if isinstance(model, str | os.PathLike):
        return None
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not hasattr(model, "SerializeToString"):
        raise Error(f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    try:
        return model.SerializeToString()
    except Exception as error:  # protobuf's own types differ from version to version
        raise Error(f"{error}; save a model of over 2 GB with external data, and give its path") from error


def _call(command: str, model: Model, flags: Flags, *more: str, progress: bool = False) -> str:
    arguments, contents = [command, *spell(flags), *more, "--"], contents_of(model)
    if contents is None:
        return _command.run([*arguments, os.fspath(model)], progress=progress)  # type: ignore[arg-type]
    with tempfile.TemporaryFile() as file:
        file.write(contents)
        file.flush()
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        try:
            return _command.run([*arguments, path], progress=progress)
        except Error as error:
            raise Error(str(error).replace(path, "the model")) from None


def tune(
    model: Model,
    *,
    log: Path,
    budget: float | str = 60,
    trials: int | None = None,
    seed: int = 0,
    output: Path | None = None,
    progress: bool | None = None,
    **flags: Unpack[Flags],
) -> dict[str, Any]:
    """Measures schedules for up to `budget` seconds and adds them to `log`. With `output`, compiles too.

    It draws its progress in a terminal or a notebook, unless `progress` says otherwise. After Ctrl-C, the log keeps
    what was measured. Returns what `gamut tune --json` prints.
    """
    settings = valued(log=log, budget=budget, trials=trials, seed=seed, output=output)
    shown = _command.has_display() if progress is None else progress
    summary: dict[str, Any] = json.loads(_call("tune", model, flags, *settings, "--json", "--progress", progress=shown))
    if unbounded := sorted(one["dim"] for one in summary["unbounded"]):
        warnings.warn(f"kernels that depend on {', '.join(unbounded)} were not tuned: give each a max", stacklevel=2)
    return summary


def compile(model: Model, output: Path, *, log: Path | None = None, **flags: Unpack[Flags]) -> dict[str, int]:
    """Writes a .gamut file, with the choices in `log` or else the defaults. Returns how many kernels got which."""
    counts: dict[str, int] = json.loads(_call("compile", model, flags, *valued(log=log, output=output), "--json"))
    return counts


def inspect(model: Model, *, log: Path | None = None, **flags: Unpack[Flags]) -> dict[str, Any]:
    """Describes a model or a .gamut file, as `gamut inspect --json` does."""
    report: dict[str, Any] = json.loads(_call("inspect", model, flags, *valued(log=log), "--json"))
    return report


def check(model: Model, *, log: Path | None = None, seed: int = 0, **flags: Unpack[Flags]) -> None:
    """Compares compiled code with the reference evaluator across the range. Raises `Error` where they differ."""
    _call("check", model, flags, *valued(log=log, seed=seed))
