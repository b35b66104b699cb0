"""What is installed: the libraries' symbols, and the packages of CMake and pkg-config."""

import re
import shlex

import pytest

USER_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES CXX)
find_package(Ferrule 0.1 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE Ferrule::compiler Ferrule::runtime)
"""

USER_PROGRAM = """
#include <ferrule/compiler.hpp>
#include <ferrule/runtime.hpp>
#include <iostream>

int main(int, char** argv) {
  ferrule::compile(argv[1]).save(argv[2]);
  std::cout << ferrule::Model::load(argv[2]).inputs()[0].name << '\\n';
  try {
    ferrule::compile("absent.onnx");
  } catch (const ferrule::Error&) {
    std::cout << "caught\\n";
  }
}
"""


@pytest.fixture
def digits(root):
    return root / "examples" / "digits" / "digits.onnx"


@pytest.fixture
def prefix(execute, build, tmp_path):
    """An installation that has been moved since, as packages are."""
    execute("cmake", "--install", build, "--prefix", tmp_path / "staging")
    return (tmp_path / "staging").rename(tmp_path / "installed here")


def test_the_compiler_exports_only_its_headers(execute, root, build):
    listing = execute(
        "nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols",
        build / "lib" / "libferrule_compiler.so",
    )  # fmt: skip
    symbols = {line.partition("(")[0] for line in listing.stdout.splitlines()}
    program = {symbol for symbol in symbols if symbol.startswith("ferrule::program::")}
    header = (root / "include" / "ferrule" / "program.hpp").read_text()
    assert program
    assert all(f"{symbol.rpartition('::')[2]}(" in header for symbol in program)
    assert {symbol for symbol in symbols - program if not symbol.endswith("Error")} == {
        "ferrule::compile",
        "ferrule::describe_source",
        "ferrule::verify_source",
        "ferrule::CompiledModel::save",
        "ferrule::compile_kernel",
        "ferrule::compile_kernels",
        "ferrule::lower_kernel",
        "ferrule::describe_kernel",
        "ferrule::CompiledKernel::save",
        "ferrule::external::bind_operator",
        "ferrule::external::register_backend",
        "ferrule::external::unregister_backend",
    }


def test_the_other_libraries_export_only_their_entry_points(execute, root, build):
    def exports(library):
        return set(execute("nm", "-D", "--defined-only", "--just-symbols", library).stdout.split())

    headers = "".join(path.read_text() for path in (root / "include" / "ferrule").rglob("*.h"))
    declared = set(re.findall(r"\b((?:ferrule_|TVM|Micro)\w+)\(", headers))
    assert {"ferrule_model_load"} < exports(build / "lib" / "libferrule_runtime.so") <= declared
    # The rest is what TVM's kernels import, from the runtime that loads them.
    assert exports(build / "lib" / "libferrule_micro.so") - declared == {
        *("TVMBackendGetFuncFromEnv", "TVMBackendRegisterSystemLibSymbol", "TVMFuncCall"),
        *("__gnu_f2h_ieee", "__gnu_h2f_ieee"),
    }
    assert len(exports(build / "lib" / "libferrule_gpu.so")) == 1
    assert exports(build / "lib" / "libferrule_command_compiler.so") == {"ferrule_compiler_module"}
    for name in ["runtime", "vm", "compiler"]:
        (module,) = (build / "python" / "ferrule").glob(f"_{name}.*.so")
        assert exports(module) == {f"PyInit__{name}"}


def test_the_installed_command_finds_its_libraries(execute, prefix, digits, tmp_path):
    loading = execute(
        prefix / "bin" / "ferrule", "compile", digits, "-o", tmp_path / "digits.so",
        env={"LD_DEBUG": "libs"},
    )  # fmt: skip
    loaded = [line for line in loading.stderr.splitlines() if "calling init" in line]
    assert sum(str(prefix) in line for line in loaded) == 3


def test_the_installed_runtime_finds_its_gpu_library(execute, prefix, digits, tmp_path):
    command, model = prefix / "bin" / "ferrule", tmp_path / "digits.so"
    execute(command, "compile", digits, "-o", model, "--target", "opencl")
    environment = {"LD_DEBUG": "libs", "OCL_ICD_VENDORS": str(tmp_path)}
    loading = execute(command, "bench", model, env=environment, status=1).stderr
    assert "OpenCL finds no device" in loading
    assert any(
        "calling init" in line and str(prefix) in line and line.endswith("libferrule_gpu.so")
        for line in loading.splitlines()
    )


def test_pkg_config_finds_both_libraries(execute, prefix, digits, tmp_path):
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    found = execute(
        "pkg-config", "--cflags", "--libs", "ferrule >= 0.1", "ferrule-compiler",
        env={"PKG_CONFIG_PATH": str(folder)},
    )  # fmt: skip
    source, program = tmp_path / "user.cpp", tmp_path / "user"
    source.write_text(USER_PROGRAM)
    execute("c++", "-std=c++20", source, "-o", program, *shlex.split(found.stdout))
    libraries = {"LD_LIBRARY_PATH": str(folder.parent)}
    assert execute(program, digits, tmp_path / "a.so", env=libraries).stdout == "pixels\ncaught\n"


def test_the_manuals_project_ships_a_program(execute, root, prefix, tmp_path):
    manual = (root / "docs" / "c-api.md").read_text()
    (tmp_path / "CMakeLists.txt").write_text(re.search("```cmake\n(.*?)```", manual, re.S)[1])
    (tmp_path / "main.cpp").write_text(
        "#include <ferrule/runtime.hpp>\nint main() { return ferrule::runtime_version().empty(); }"
    )
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", tmp_path / "build")
    execute("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "shipped")
    prefix.rename(tmp_path / "gone")
    execute(tmp_path / "shipped" / "bin" / "app")


def test_outside_projects_find_the_package(execute, root, prefix, digits, tmp_path):
    (tmp_path / "user").mkdir()
    (tmp_path / "user" / "CMakeLists.txt").write_text(USER_PROJECT)
    (tmp_path / "user" / "user.cpp").write_text(USER_PROGRAM)
    for source, folder in [(tmp_path / "user", "cxx"), (root / "examples" / "resnet50", "c")]:
        execute("cmake", "-S", source, "-B", tmp_path / folder, f"-DCMAKE_PREFIX_PATH={prefix}")
        execute("cmake", "--build", tmp_path / folder)

    artifact = tmp_path / "digits.so"
    assert execute(tmp_path / "cxx" / "user", digits, artifact).stdout == "pixels\ncaught\n"
    (tmp_path / "blank.f32").write_bytes(bytes(64 * 4))
    ranking = execute(tmp_path / "c" / "classify", artifact, tmp_path / "blank.f32").stdout
    assert len(ranking.splitlines()) == 5
