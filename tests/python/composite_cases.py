"""The descriptions from real networks in ../shared/composite, and their oracle."""

import functools
import importlib.util

from suite import SHARED

FOLDER = SHARED / "composite"
CASES, SPEED = sorted(FOLDER.glob("cases/*")), sorted(FOLDER.glob("speed/*"))


@functools.cache
def load_oracle():
    spec = importlib.util.spec_from_file_location("oracle", FOLDER / "oracle.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
