"""A tensor compiler and autotuner for models whose shapes change from call to call."""

import os

from gamut._binding import IOBinding, OrtValue
from gamut._build import check, compile, inspect, tune
from gamut._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from gamut._runtime import Error, Session
from gamut._runtime import version as __version__
from gamut._torch import from_torch

__all__ = [
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "Session",
    "SessionOptions",
    "__version__",
    "check",
    "compile",
    "from_torch",
    "get_available_providers",
    "get_device",
    "inspect",
    "load",
    "set_default_logger_severity",
    "tune",
]


def load(path: str | os.PathLike[str], *, threads: int | None = None, function: str | None = None) -> Session:
    """Loads a .gamut file. This needs neither Halide nor LLVM.

    `threads` defaults to every core that the process may use, and `function` to the file's first.
    """
    try:
        return Session(path, threads or 0, function or "")
    except TypeError as error:
        raise Error(f"load takes a path and a whole number of threads, not {path!r} and {threads!r}") from error
