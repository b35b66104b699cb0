"""The wheels and `pip install`, away from the checkout and on a machine that has nothing else."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from build_wheels import cached_settings

pytestmark = pytest.mark.slow

RUN = """
import sys, numpy, ferrule
assert ferrule.__file__.startswith(sys.prefix)
models = [ferrule.load("digits.so"), *map(ferrule.compile, sys.argv[1:])]
print({model.run([numpy.zeros((1, 1, 8, 8), "float32")])[0].shape for model in models})
"""
OTHERS = ["torch", "onnx", "onnxruntime", "jax"]


@pytest.fixture(scope="module")
def wheels(execute, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    execute(sys.executable, root / "tools" / "build_wheels.py", folder)
    return {path.name.partition("-")[0]: path for path in folder.iterdir()}


@pytest.fixture
def away(execute, cli, root, tmp_path):
    """Runs a program with no way to the build, in a folder with digits.onnx and digits.so."""
    shutil.copy(root / "examples" / "digits" / "digits.onnx", tmp_path)
    cli("compile", tmp_path / "digits.onnx", "-o", tmp_path / "digits.so")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, status=0, **variables):
        return execute(*command, status=status, cwd=tmp_path, env=environment | variables)

    return run


def install(away, *arguments):
    away(sys.executable, "-m", "venv", "venv")
    away("venv/bin/pip", "install", *arguments)


def test_pip_installs_from_git(away, root):
    install(away, *cached_settings(Path("build/pip")), f"git+{root.as_uri()}")
    away("venv/bin/ferrule", "compile", "digits.onnx", "-o", "digits.so")
    assert away("venv/bin/python", "-c", RUN, "digits.onnx").stdout == "{(1, 10)}\n"


def test_the_runtime_wheel_is_small_and_only_runs(away, wheels):
    assert wheels["ferrule_runtime"].stat().st_size < 2_000_000
    install(away, wheels["ferrule_runtime"])
    assert away("venv/bin/python", "-c", RUN).stdout == "{(1, 10)}\n"
    assert "pixels" in away("venv/bin/ferrule", "inspect", "digits.so").stdout
    for command in [
        ["venv/bin/python", "-c", RUN, "digits.onnx"],
        ["venv/bin/ferrule", "compile", "digits.onnx", "-o", "again.so"],
    ]:
        assert "only runs compiled models" in away(*command, status=1).stderr


@pytest.mark.parametrize("name", ["ferrule", "ferrule_runtime"])
def test_a_type_checker_reads_the_stubs(away, wheels, tmp_path, name):
    install(away, wheels[name])
    (tmp_path / "user.py").write_text("import ferrule\nferrule.compile('a.onnx').save(1)\n")
    check = [sys.executable, "-m", "mypy", "--python-executable", "venv/bin/python", "user.py"]
    assert '"save" of "Model" has incompatible type "int"' in away(*check, status=1).stdout


def test_the_wheel_carries_llvm_with_its_licence(wheels):
    names = "\n".join(zipfile.ZipFile(wheels["ferrule"]).namelist())
    assert "ferrule.libs/libLLVM" in names
    assert "licenses/libllvm19.txt" in names


@pytest.mark.parametrize("name", ["ferrule", "ferrule_runtime"])
@pytest.mark.parametrize("place", range(len(OTHERS) + 1))
def test_imports_may_come_in_any_order(away, wheels, tmp_path, name, place):
    """Each package is used as it is imported, so that its own LLVM or protobuf is at work."""
    away(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", wheels[name])
    source = "compile('digits.onnx')" if name == "ferrule" else "load('digits.so')"
    uses = {
        "ferrule": f"ferrule.{source}.run([numpy.zeros((1, 1, 8, 8), 'float32')])",
        "torch": "torch.ones(2, 2) @ torch.ones(2, 2)",
        "onnx": "onnx.checker.check_model('digits.onnx')",
        "onnxruntime": "onnxruntime.InferenceSession('digits.onnx')",
        "jax": "jax.jit(lambda x: x + 1)(1.0).block_until_ready()",
    }
    others = OTHERS[place:] + OTHERS[:place]
    order = [*others[:place], "ferrule", *others[place:]]
    lines = ["import numpy", *(f"import {each}; {uses[each]}" for each in order), *uses.values()]
    process = away(sys.executable, "-c", "\n".join([*lines, "print(ferrule)"]), PYTHONPATH="site")
    assert str(tmp_path / "site") in process.stdout


def test_the_wheel_compiles_in_a_root_that_has_no_toolchain(execute, away, wheels, tmp_path):
    if subprocess.run(["unshare", "--mount", "--pid", "--fork", "chroot", "/", "true"]).returncode:
        pytest.skip("making and entering a root takes root's powers")
    mirrors = execute("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm")
    mirror = mirrors.stdout.split()[0]
    away("debootstrap", "--variant=minbase", "--include=python3", "bookworm", "root", mirror)
    clean = tmp_path / "root"
    assert not [*clean.glob("usr/bin/*cc"), *clean.glob("usr/bin/ld"), *clean.glob("**/libLLVM*")]

    away(sys.executable, "-m", "pip", "install", "--target", "root/opt/site", wheels["ferrule"])
    shutil.copy(tmp_path / "digits.onnx", clean)
    inside = ["unshare", "--pid", "--fork", "--root", clean, "--mount-proc"]
    inside += ["/usr/bin/env", "--ignore-environment", "PYTHONPATH=/opt/site", "/usr/bin/python3"]
    away(*inside, "-m", "ferrule", "compile", "digits.onnx", "-o", "digits.so")
    assert (clean / "digits.so").read_bytes() == (tmp_path / "digits.so").read_bytes()
    code = RUN.replace("sys.prefix", "'/opt/site'")
    assert away(*inside, "-c", code, "digits.onnx").stdout == "{(1, 10)}\n"
