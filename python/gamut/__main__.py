"""The `gamut` command, which is a native program."""

import os
import signal
import sys

from gamut._command import program
from gamut._runtime import Error


def main() -> None:
    # Python ignores this, and an ignored signal would stay so in the program.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execv(program(), ["gamut", *sys.argv[1:]])
    except Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
