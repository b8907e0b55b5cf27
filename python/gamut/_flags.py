"""Keyword arguments, spelled as the command line's flags so that one parser reads both."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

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
    """The keywords that `tune`, `compile`, `inspect`, `check` and `InferenceSession` share."""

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


def _check_keywords(given: Mapping[str, object], allowed: type) -> None:
    known = list(allowed.__annotations__)
    if unknown := sorted(given.keys() - known):
        hint = "".join(f". Did you mean '{near}'?" for near in difflib.get_close_matches(unknown[0], known, 1))
        raise Error(f"unknown keyword {', '.join(unknown)}; known are: {', '.join(known)}{hint}")


def _several(given: object) -> Sequence[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return given
    return [given] if given else []


def _range_text(sizes: Range) -> str:
    if isinstance(sizes, str) or not isinstance(sizes, Sequence):
        return str(sizes)
    return ":".join("" if size is None else str(size) for size in sizes)


def _profile_flags(profile: Profile) -> Iterator[str]:
    given = {"min": profile.get("min_shapes"), "opt": profile.get("opt_shapes"), "max": profile.get("max_shapes")}
    for end, shapes in given.items():
        if shapes and not isinstance(shapes, str):
            shapes = ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())
        if shapes:
            yield f"--{end}Shapes={shapes}"


def _range_flags(flags: Flags) -> Iterator[str]:
    for flag, ranges in ("dim", flags.get("dims")), ("value", flags.get("values")):
        yield from (f"--{flag}={name}={_range_text(sizes)}" for name, sizes in (ranges or {}).items())
    yield from (f"--require={condition}" for condition in _several(flags.get("require")))
    for shape in _several(flags.get("at")):
        yield "--at=" + (shape if isinstance(shape, str) else ",".join(f"{name}={n}" for name, n in shape.items()))
    yield from _profile_flags(flags)
    for number, profile in enumerate(flags.get("profiles") or []):
        _check_keywords(profile, Profile)
        yield from (f"--profile={number}", *_profile_flags(profile))


def valued(**settings: object) -> list[str]:
    """A flag for each setting that is given."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if value not in (None, "")]


def spell(flags: Flags) -> list[str]:
    _check_keywords(flags, Flags)
    try:
        words = list(_range_flags(flags))
    except (TypeError, AttributeError) as error:
        raise Error(f"a range has the wrong form, as in dims={{'seq': (1, 128, 512)}}: {error}") from error
    state = flags.get("state")
    pairs = (
        [f"{inputs}={outputs}" for inputs, outputs in state.items()] if isinstance(state, Mapping) else _several(state)
    )
    words += [f"--state={pair}" for pair in pairs]
    words += valued(**{name: flags.get(name) for name in ("threads", "target", "precision", "ignore_padding")})
    switches = {"--classic": flags.get("classic"), "--no-shape-inputs": not flags.get("shape_inputs", True)}
    return words + [switch for switch, is_on in switches.items() if is_on]
