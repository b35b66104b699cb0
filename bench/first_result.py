"""Opens one engine, runs a model once, and says when that was and how much memory it took.

Usage: first_result.py ENGINE MODEL THREADS INPUT.npy... It prints the system's monotonic clock
before the engine is imported and after the result, and the peak resident size in bytes.
"""

import sys
import time
from pathlib import Path

import engines
import memory
import numpy as np


def main() -> None:
    engine, model, threads, *inputs = sys.argv[1:]
    feed = {Path(file).stem: np.load(file) for file in inputs}
    start = time.monotonic()
    run = engines.OPENERS[engine](Path(model), int(threads))
    run(feed)
    end = time.monotonic()
    print(start, end, memory.own_bytes("VmHWM"))


if __name__ == "__main__":
    main()
