"""Runs fuzzers one at a time, under libFuzzer.

A fuzzer's corpus grows in BUILD/corpus/NAME, and an input that fails is left in BUILD/faults.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "python"))

from fuzz_seeds import MAX_BYTES, SEEDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that the fuzzers were built in")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SEEDS)}; the default is all")
    parser.add_argument("--seconds", type=int, default=60, help="the time for each")
    arguments = parser.parse_intermixed_args()
    build = arguments.build

    (build / "faults").mkdir(exist_ok=True)
    for name in arguments.names or SEEDS:
        corpus = build / "corpus" / name
        corpus.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            for number, seed in enumerate(SEEDS[name](Path(scratch))):
                (corpus / f"seed{number}").write_bytes(seed)
        options = {
            "max_total_time": arguments.seconds,
            "max_len": MAX_BYTES,
            "rss_limit_mb": 4096,
            "timeout": 60,
            "entropic_scale_per_exec_time": 1,
            "verbosity": 0,
            "print_final_stats": 1,
            "artifact_prefix": f"{build}/faults/{name}-",
        }
        print(f"fuzzing {name} for {arguments.seconds} s", flush=True)
        flags = [f"-{key}={value}" for key, value in options.items()]
        if subprocess.run([build / "bin" / f"fuzz_{name}", *flags, corpus]).returncode != 0:
            sys.exit(f"{name} found a fault; its input is in {build}/faults")


if __name__ == "__main__":
    main()
