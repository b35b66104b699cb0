"""Starts the `ferrule` command, a native program inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).parent / "bin" / "ferrule"
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("FERRULE_PYTHON", sys.executable)  # Where `verify` finds its peer.
    os.execv(command, ["ferrule", *sys.argv[1:]])


if __name__ == "__main__":
    main()
