"""Builds the wheels `ferrule` and `ferrule-runtime`, with the libraries that they need inside.

They run on any Linux whose C and C++ libraries are no older than those of the one that built them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECTS = {"ferrule": ROOT, "ferrule-runtime": ROOT / "python" / "runtime-only"}


def run(module: str, *arguments: str | Path) -> None:
    # auditwheel looks for patchelf, which pip puts beside the interpreter.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", module, *arguments]
    subprocess.run(command, check=True, env=os.environ | {"PATH": path})


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def add_notices(information: Path) -> None:
    """The licences of what is linked in statically, and of what auditwheel has copied in."""
    packages = {"libcli11-dev", "libdlpack-dev", "nlohmann-json3-dev"}
    if information.name.startswith("ferrule-"):
        packages |= {"libflatbuffers-dev", "liblld-19-dev"}
    bill = json.loads(only(information, "sboms/*.json").read_text())
    packages |= {part["name"] for part in bill["components"] if part["purl"].startswith("pkg:deb/")}
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright")
        shutil.copy(notice, information / "licenses" / f"{package}.txt")


def cached_settings(folder: Path) -> list[str]:
    """Those of the release build, so that ccache has most objects if the folder is at its depth."""
    defined = ["FERRULE_WERROR=ON", "CMAKE_C_COMPILER=cc", "CMAKE_CXX_COMPILER=c++"]
    settings = [f"build-dir={folder}", *(f"cmake.define.{each}" for each in defined)]
    return [f"--config-settings={setting}" for setting in settings]


def build(name: str, scratch: Path, destination: Path) -> None:
    settings = cached_settings(ROOT / "build" / f"wheel-{name}")
    plain, repaired, unpacked = scratch / "plain", scratch / "repaired", scratch / "unpacked"
    run("pip", "wheel", "--no-deps", "--no-build-isolation", *settings, "-w", plain, PROJECTS[name])
    run("auditwheel", "repair", "-w", repaired, only(plain, "*.whl"))
    run("wheel", "unpack", "-d", unpacked, only(repaired, "*.whl"))
    add_notices(only(unpacked, "*/*.dist-info"))
    run("wheel", "pack", "-d", destination, only(unpacked, "*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination", type=Path)
    destination = parser.parse_args().destination
    destination.mkdir(parents=True, exist_ok=True)
    for name in PROJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            build(name, Path(scratch), destination)


if __name__ == "__main__":
    main()
