"""Where the tests find things, and how many of their cases they run."""

import os
from pathlib import Path

import pytest

import ferrule

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"  # Tests that read it skip where it is absent.
BUILD = Path(ferrule.__file__).parents[2]

EVERYTHING = os.environ.get("FERRULE_TEST_ALL") == "1"

limits_memory = pytest.mark.skipif(
    BUILD.name == "sanitizers", reason="a sanitizer's shadow memory is over any limit"
)
