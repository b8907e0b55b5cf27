"""Tuning and compiling. The compiler, with Halide and LLVM, is loaded only when one of these is called."""

import importlib
import json
import warnings
from typing import Any, Unpack

from gamut import _flags
from gamut._flags import Flags, Path
from gamut._runtime import Error


def _call(command: str, model: Path, flags: Flags, **settings: object) -> Any:
    compiler = importlib.import_module("gamut._compiler")
    _flags.check_keywords(flags, Flags)
    options = compiler.Options()
    try:
        options.ranges = compiler.Ranges(
            _flags.named_ranges(flags.get("dims") or {}),
            _flags.named_ranges(flags.get("values") or {}),
            _flags.requirements(flags),
            _flags.typical_shapes(flags),
            [compiler.Profile(*shapes) for shapes in _flags.profiles(flags)],
            flags.get("shape_inputs", True),
        )
    except (TypeError, AttributeError) as error:
        raise Error(f"a range has the wrong form, as in dims={{'seq': (1, 128, 512)}}: {error}") from error
    build = {name: flags.get(name) for name in ("threads", "target", "precision", "classic", "ignore_padding")}
    for name, value in (settings | build | {"state": _flags.state_pairs(flags)}).items():
        try:
            if value is not None:
                setattr(options, name, value)
        except TypeError as error:
            raise Error(f"{name} cannot be {value!r}") from error
    try:
        return getattr(compiler, command)(model, options)
    except TypeError as error:
        raise Error(f"the model must be the path of an ONNX or .gir file, not {type(model).__name__}") from error


def tune(
    model: Path,
    *,
    log: Path,
    budget: float = 60,
    trials: int | None = None,
    seed: int = 0,
    output: Path | None = None,
    **flags: Unpack[Flags],
) -> dict[str, Any]:
    """Measures schedules for up to `budget` seconds and adds them to `log`. With `output`, compiles too.

    Returns what `gamut tune --json` prints.
    """
    seconds = float(budget) if isinstance(budget, int) else budget
    summary: dict[str, Any] = json.loads(
        _call("tune", model, flags, log=log, budget=seconds, trials=trials, seed=seed, output=output)
    )
    if unbounded := sorted(one["dim"] for one in summary["unbounded"]):
        warnings.warn(f"kernels that depend on {', '.join(unbounded)} were not tuned: give each a max", stacklevel=2)
    for message in summary["warnings"]:
        warnings.warn(message, stacklevel=2)
    return summary


def compile(model: Path, output: Path, *, log: Path | None = None, **flags: Unpack[Flags]) -> dict[str, int]:
    """Writes a .gamut file, with the choices in `log` or else the defaults. Returns how many kernels got which."""
    from_log, defaults, messages = _call("compile", model, flags, log=log, output=output)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return {"from_log": from_log, "defaults": defaults}


def inspect(model: Path, *, log: Path | None = None, **flags: Unpack[Flags]) -> dict[str, Any]:
    """Describes a model or a .gamut file, as `gamut inspect --json` does."""
    report: dict[str, Any] = json.loads(_call("inspect", model, flags, log=log))
    return report


def check(model: Path, *, log: Path | None = None, seed: int = 0, **flags: Unpack[Flags]) -> None:
    """Compares compiled code with the reference evaluator across the range. Raises `Error` where they differ."""
    _call("check", model, flags, log=log, seed=seed)
