"""The manual's commands and examples work, and its links lead somewhere.

Each page's commands and Python run in order, on small models under the names that it uses, and with
OpenCL for CUDA. Its C and C++ are mostly fragments, and are compiled against the headers.
"""

import ast
import os
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
import sample_models
import tflite_models
from onnx import helper
from sample_models import model_of, tensor
from suite import ROOT, blocks

import ferrule

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]

# Commands that build or copy things. Other tests run those that need no second machine.
NOT_RUN = ("make ", "cmake ", "scp ", "ssh ")
# Examples that need a package or a device which `make test` lacks. Slow tests run the export
# from PyTorch and, in test_ray.py, the use of Ray. The rest are only parsed.
NEEDS = ("torch.", ".cuda()", "ray.", "scored.")

PYTHON_NAMES = """
import numpy as np, ferrule
from pathlib import Path
from ferrule.external import CustomOperator
image = pixels = x = np.load("cat.npy")
prompt, next_token = np.ones((1, 5), "float32"), np.ones((1, 1), "float32")
weight, velocity, gradient = (
    np.ones(each.shape, each.dtype)
    for each in ferrule.compile_kernel("examples/kernels/momentum.json").inputs
)
"""

C_NAMES = """
#include <ferrule/crt.h>
#include <ferrule/runtime.h>
#include <string.h>
#include <tvm/runtime/micro/standalone/microtvm_runtime.h>
extern const TVMModule ferrule_digits_module;
extern const char ferrule_digits_graph[], path[], json[];
extern size_t json_length;
extern DLTensor first, second, input, output;
"""

CPP_NAMES = """
#include <ferrule/program.hpp>
#include <ferrule/runtime.hpp>
extern ferrule::Model model;
extern DLTensor first, second, image, weight, velocity, gradient;
extern std::vector<DLTensor> tokens, outputs;
extern std::string graph_json;
extern std::vector<std::byte> params_blob;
extern void* my_stream;
void use(const std::vector<ferrule::Tensor>&);
void scale(const DLTensor&, const DLTensor&, double);
"""


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def on_this_machine(text):
    return re.sub(r"(?<=--target )cuda|(?<=\')cuda(?=\')", "opencl", text)


def classifier():
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["mean"], "/pool", axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["mean", "w"], ["y"], "/head/dense"),
    ]
    inputs, outputs = [tensor("image", [1, 3, 224, 224])], [tensor("y", [1, 10])]
    model = model_of(nodes, inputs, outputs, w=np.ones((3, 10), np.float32))
    model.opset_import[0].version = 17
    return model.SerializeToString()


def keyword_spotter():
    builder = tflite_models.Builder(dtype="int8")
    x = builder.input([1, 12])
    x.record.name = "input_1"
    return builder.serialize(builder.op("RELU", [x]))


@pytest.fixture(scope="module")
def stand_ins(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    decoder = sample_models.growing_cache()
    decoder.graph.input[0].name = decoder.graph.node[0].input[1] = "ids"
    files = {
        "resnet50.onnx": classifier(),
        "model.onnx": classifier(),
        "decoder.onnx": decoder.SerializeToString(),
        "minilm.onnx": sample_models.difference(
            ["batch", "length"], ("input_ids", "mask", "y")
        ).SerializeToString(),
        "kws.tflite": keyword_spotter(),
        "vww.tflite": keyword_spotter(),
        "digits.onnx": (ROOT / "examples" / "digits" / "digits.onnx").read_bytes(),
        "main.c": b'#include "kws.h"\nint main(void) { return KWS_INPUT_COUNT - 1; }',
        "scale.c": b"int scale(void) { return 0; }",
    }
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    np.save(folder / "cat.npy", np.ones((1, 3, 224, 224), np.float32))
    np.save(folder / "clip.npy", np.ones((1, 12), np.int8))
    (folder / "examples").symlink_to(ROOT / "examples")
    cli("compile", folder / "model.onnx", "-o", folder / "deploy", "--emit", "tvm")
    cli("compile", folder / "kws.tflite", "-o", folder / "kws", "--name=kws", "--target=cortex-m4")
    return folder


@pytest.fixture
def folder(cli, stand_ins, tmp_path, page):
    shutil.copytree(stand_ins, tmp_path, symlinks=True, dirs_exist_ok=True)
    executor = "vm" if page == "docs/vm.md" else "graph"
    cli("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.so", "--executor", executor)
    return tmp_path


@pytest.mark.parametrize("page", pages_with("sh"))
def test_the_commands_run(execute, folder, page, monkeypatch):
    monkeypatch.setenv("FERRULE_PYTHON", sys.executable)  # As the command that pip installs does.
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if not line.startswith(NOT_RUN):
            execute(*shlex.split(on_this_machine(line), comments=True), cwd=folder)


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_runs(execute, folder, page):
    code = [PYTHON_NAMES]
    for block in blocks(page, "python"):
        statements = map(ast.unparse, ast.parse(block).body)
        code += [each for each in statements if not any(word in each for word in NEEDS)]
    execute(sys.executable, "-c", on_this_machine("\n".join(code)), cwd=folder)


@pytest.mark.slow
def test_the_export_from_pytorch(execute, tmp_path):
    [export] = [block for block in blocks("docs/python.md", "python") if "onnx.export" in block]
    program = f"import torch\nmodule = torch.nn.Conv2d(3, 4, 224)\n{export}"
    execute(sys.executable, "-c", program, cwd=tmp_path)
    model = ferrule.compile(tmp_path / "resnet50.onnx")
    assert model.run({"image": np.ones((5, 3, 224, 224), np.float32)})[0].shape == (5, 4, 1, 1)


@pytest.mark.parametrize(
    ("page", "language"), [(page, each) for each in ("c", "cpp") for page in pages_with(each)]
)
def test_the_c_compiles(execute, stand_ins, page, language):
    source = C_NAMES if language == "c" else CPP_NAMES
    for number, block in enumerate(blocks(page, language)):
        source += "".join(re.findall(r"^#include.*\n", block, re.M))
        body = re.sub(r"^#include.*\n", "", block, flags=re.M)
        is_whole = re.search(r"^(int|float) \w+\(", body, re.M)
        source += body if is_whole else f"void example{number}(void) {{\n{body}}}\n"
    compiler = ["cc", "-xc", "-std=c11"] if language == "c" else ["c++", "-xc++", "-std=c++20"]
    folders = [ROOT / "include", ROOT / "include" / "ferrule" / "compat", stand_ins / "kws"]
    execute(*compiler, "-fsyntax-only", "-Werror", *(f"-I{f}" for f in folders), "-", input=source)


def anchors(path):
    text = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md"])
def test_what_a_page_names_exists(page):
    text = (ROOT / page).read_text()
    for file, anchor in re.findall(r'(?<!")\]\((?!http)([\w./-]*)#?([\w-]*)\)', text):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    folders = "bench|cmake|examples|requirements|runtime|src|tests|tools"
    for path in re.findall(rf"`((?:{folders})/[\w./*-]+)`", text):
        assert any(ROOT.glob(os.path.normpath(path))), path
    targets = re.findall(r"^([\w-]+)[ :]", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:`|^)make (\w[\w-]*)", text, re.M)) <= set(targets)
