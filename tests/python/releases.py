"""What a release promises to later ones: its interface, and the files that it saves.

`python tests/python/releases.py` records the build on the PATH in tests/releases/<its version>.
"""

import ast
import importlib
import inspect
import json
import pickle
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import onnx
import sample_models
from suite import BUILD, ROOT

import ferrule

RELEASES = ROOT / "tests" / "releases"
LIBRARIES = ["runtime.so", "micro.so", "compiler.so", "crt.a"]
MODULES = ["", ".backend", ".external", ".tvm", ".tvm.nd", ".tvm.error", ".tvm.runtime"]
MODULES += [".tvm.runtime.vm", ".tvm.runtime.container", ".tvm.contrib.graph_executor"]
TARGET = "x86-64-v2"


def output_of(*command):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def symbols():
    """Those of each library that a public header declares."""
    headers = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h*"))
    declared = set(re.findall(r"\w+", headers))
    folder = BUILD / "lib"
    found = {}
    for library in LIBRARIES:
        table = "--dynamic" if library.endswith(".so") else "--extern-only"
        listing = output_of("nm", table, "--defined-only", "-jC", folder / f"libferrule_{library}")
        names = {re.sub(r"\[abi:\w+\]", "", line) for line in listing.splitlines()}
        found[library] = sorted(
            name for name in names if re.split("::| ", name.partition("(")[0])[-1] in declared
        )
    return found


def parameters_of(function):
    """In order. One that has a default ends in `=`, and one that needs its name starts with `.`."""
    try:
        kinds = {inspect.Parameter.KEYWORD_ONLY: ".", inspect.Parameter.VAR_POSITIONAL: "*"}
        kinds[inspect.Parameter.VAR_KEYWORD] = "**"
        described = [
            kinds.get(each.kind, "") + each.name + ("" if each.default is each.empty else "=")
            for each in inspect.signature(function).parameters.values()
        ]
        if described != ["*args", "**kwargs"]:
            return described
    except (TypeError, ValueError):
        pass
    # A native function gives its signature as the first line of its documentation.
    line = (function.__doc__ or "").partition("\n")[0]
    if not re.match(r"\w+\(.*\) -> ", line):
        return []
    given = ast.parse(f"def {line.rpartition(' -> ')[0]}: ...").body[0].args
    ordered = [each.arg for each in given.posonlyargs + given.args]
    required = len(ordered) - len(given.defaults)
    return [name + "=" * (place >= required) for place, name in enumerate(ordered)] + [
        f".{each.arg}" + "=" * (default is not None)
        for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
    ]


def modules():
    yield from (importlib.import_module(f"ferrule{name}") for name in MODULES)
    # `make test` lacks Ray, so this one is run apart from the package, on a stand-in.
    with mock.patch.dict(sys.modules, dict.fromkeys(["ray", "ray.data"], mock.Mock())):
        names = runpy.run_path(Path(ferrule.__file__).with_name("ray.py"), run_name="ferrule.ray")
    yield SimpleNamespace(**names)


def signatures():
    found = {}
    for module in modules():
        for name in module.__all__:
            value = getattr(module, name)
            members = {name: value}
            if inspect.isclass(value):
                ours = [each for each in value.__mro__ if each.__module__.startswith("ferrule")]
                keys = {key for each in ours for key in vars(each) if not key.startswith("_")}
                members |= {f"{name}.{key}": getattr(value, key) for key in sorted(keys)}
            for key, member in members.items():
                found[f"{module.__name__}.{key}"] = (
                    parameters_of(member) if callable(member) else []
                )
    return found


def flags():
    commands = re.findall(r"^  (\w+) ", output_of("ferrule", "--help"), re.MULTILINE)
    return {
        command: [
            flag
            for names in re.findall(r"^  (-\S+)", output_of("ferrule", command, "-h"), re.MULTILINE)
            for flag in names.split(",")
        ]
        for command in commands
    }


def save_files(folder):
    """One of each kind. test_releases.py knows what they compute."""
    block, loop = sample_models.residual_block(), sample_models.repeated_product()
    cache = ["--state", "past=present"]
    with tempfile.TemporaryDirectory() as scratch:
        for name, model, options in [
            ("graph.so", block, []),
            ("levels.so", sample_models.dense(), ["--target", f"{TARGET},x86-64-v3"]),
            ("bytecode.so", loop, []),
            ("cache.so", sample_models.growing_cache(), cache),
            ("opencl.so", block, ["--target", f"opencl+{TARGET}"]),
            ("object", block, ["--emit", "object"]),
            ("graph", block, ["--emit", "tvm"]),
            ("bytecode", loop, ["--emit", "tvm"]),
            ("firmware", sample_models.difference(), ["--target", "c"]),
        ]:
            onnx.save(model, source := Path(scratch, "model.onnx"))
            target = [] if "--target" in options else ["--target", TARGET]
            output_of("ferrule", "compile", source, "-o", folder / name, *target, *options)
    # In an archive, its C is data to the formatter and the linter.
    shutil.make_archive(folder / "firmware", "zip", folder / "firmware")
    shutil.rmtree(folder / "firmware")
    description = ROOT / "examples" / "kernels" / "momentum.json"
    output_of("ferrule", "compile", description, "-o", folder / "kernel.so", "--target", TARGET)
    instance = ferrule.load(folder / "cache.so").instance()
    instance.run({"x": sample_models.A})
    (folder / "instance.pickle").write_bytes(pickle.dumps(instance))


def record():
    folder = RELEASES / ferrule.__version__
    folder.mkdir(parents=True)  # What a release has recorded never changes.
    save_files(folder)
    for part in (symbols, signatures, flags):
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in part().items())
        (folder / f"{part.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
