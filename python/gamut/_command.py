"""Runs the `gamut` command. In a process of its own, the compiler can be stopped at once, takes its memory with it, and
cannot clash with another LLVM."""

import re
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from gamut._runtime import Error

_ERASE_LINE = "\x1b[K"


def program() -> Path:
    path = Path(__file__).with_name("gamut")
    if not path.exists():
        raise Error(
            "only gamut's runtime is installed; compile the model where the package gamut is, and load that file"
        )
    return path


def has_display() -> bool:
    """Whether stderr is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def run(arguments: Sequence[str], *, progress: bool = False) -> str:
    """Gives the command's output. Its warnings become Python's, and its error an `Error`."""
    messages, drawn = "", 0
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            [program(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            for raw_line in process.stderr or []:  # a carriage return ends a line too
                line = raw_line.removeprefix(_ERASE_LINE)
                if not line.startswith("tuning"):
                    messages += line
                elif progress:
                    print("\r" + line.rstrip().ljust(drawn), end="", file=sys.stderr, flush=True)
                    drawn = len(line)
            process.wait()
        finally:
            process.kill()
            if drawn:
                print(file=sys.stderr)
        output.seek(0)
        text = output.read()
    for message in re.findall(r"^warning: (.*)", messages, re.MULTILINE):
        warnings.warn(message, stacklevel=4)
    if process.returncode < 0:
        raise Error(f"the compiler was ended by {signal.Signals(-process.returncode).name}")
    if process.returncode != 0:
        raise Error(
            re.split(r"^error: ", messages, maxsplit=1, flags=re.MULTILINE)[-1].split("\nRun with --help")[0].strip()
        )
    return text
