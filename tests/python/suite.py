"""Where the tests find things, and how many of their cases they run."""

import os
import re
from pathlib import Path

import ferrule

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"  # Tests that read it skip where it is absent.
BUILD = Path(ferrule.__file__).parents[2]

EVERYTHING = os.environ.get("FERRULE_TEST_ALL") == "1"


def blocks(page, language):
    """The examples on a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
