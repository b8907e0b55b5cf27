"""Keyword arguments, spelled as the command line's flags so that one parser reads both."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TypedDict

from gamut._runtime import Error

Path = str | PathLike[str]
Range = int | str | Sequence[int | None]
"""A size to pin, "min:opt:max", (min, opt, max) or (min, max). None leaves a part out."""
InputShapes = str | Mapping[str, Sequence[int]]
"""As trtexec spells them, "ids:1x128,mask:1x128", or a shape for each input."""
TypicalShape = str | Mapping[str, float]


class Profile(TypedDict, total=False):
    min_shapes: InputShapes
    opt_shapes: InputShapes
    max_shapes: InputShapes


class Flags(Profile, total=False):
    """The keywords that `tune`, `compile`, `inspect` and `check` share."""

    dims: Mapping[str, Range]
    values: Mapping[str, Range]
    require: str | Sequence[str]
    at: TypicalShape | Sequence[TypicalShape]
    profiles: Sequence[Profile]
    shape_inputs: bool
    threads: int | None
    target: str
    precision: str
    classic: bool
    state: str | Sequence[str] | Mapping[str, str]
    ignore_padding: str


def check_keywords(given: Mapping[str, object], allowed: type) -> None:
    if unknown := given.keys() - allowed.__annotations__.keys():
        raise Error(f"unknown keyword {', '.join(sorted(unknown))}; known are: {', '.join(allowed.__annotations__)}")


def named_ranges(ranges: Mapping[str, Range]) -> list[str]:
    def text(sizes: Range) -> str:
        if isinstance(sizes, str) or not isinstance(sizes, Sequence):
            return str(sizes)
        return ":".join("" if size is None else str(size) for size in sizes)

    return [f"{name}={text(sizes)}" for name, sizes in ranges.items()]


def requirements(flags: Flags) -> list[str]:
    given = flags.get("require", [])
    return [given] if isinstance(given, str) else list(given)


def state_pairs(flags: Flags) -> list[str]:
    given = flags.get("state") or []
    if isinstance(given, Mapping):
        return [f"{inputs}={outputs}" for inputs, outputs in given.items()]
    return [given] if isinstance(given, str) else list(given)


def typical_shapes(flags: Flags) -> list[str]:
    def text(shape: TypicalShape) -> str:
        return shape if isinstance(shape, str) else ",".join(f"{name}={size}" for name, size in shape.items())

    given = flags.get("at", [])
    return [text(given)] if isinstance(given, str | Mapping) else [text(shape) for shape in given]


def profiles(flags: Flags) -> list[tuple[str, str, str]]:
    def text(shapes: InputShapes) -> str:
        if isinstance(shapes, str):
            return shapes
        return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())

    for profile in flags.get("profiles", []):
        check_keywords(profile, Profile)
    given: list[Profile] = [flags, *flags.get("profiles", [])]
    texts = [
        (text(one.get("min_shapes", "")), text(one.get("opt_shapes", "")), text(one.get("max_shapes", "")))
        for one in given
    ]
    return [shapes for shapes in texts if any(shapes)]
