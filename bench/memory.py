"""Reads how much memory a process holds."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def own_bytes(*fields: str) -> int:
    """The sum of some fields of this process's status, such as "VmRSS"."""
    sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * sum(int(sizes[field]) for field in fields)


def run_for_peak(
    command: Sequence[str | Path], **options: Any
) -> tuple[subprocess.CompletedProcess[str], int]:
    """Runs a command as subprocess.run does, and gives its peak resident bytes too."""
    # A child's peak includes its parent's size at the fork, so a small program must start it.
    with tempfile.NamedTemporaryFile("r") as kilobytes:
        timed = ["time", "--quiet", "--format=%M", f"--output={kilobytes.name}", *command]
        process = subprocess.run(timed, capture_output=True, text=True, **options)
        return process, 1024 * int(kilobytes.read())
