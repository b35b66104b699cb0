"""Where a GPU target puts things, and how that is shown. Nothing here needs a driver."""

import json
import re
from xml.etree import ElementTree

import onnx
import pytest
from descriptions import accumulate
from onnx_models import refusal
from split_models import CACHE, LOOP, TOP, layers

import ferrule
from ferrule import tvm

CPU, OPENCL = 1, 4


@pytest.fixture
def describe(cli, tmp_path):
    def compile_and_inspect(model, **options):
        ferrule.compile(model, "opencl", **options).save(tmp_path / "m.so")
        return json.loads(cli("inspect", tmp_path / "m.so", "--json"))

    return compile_and_inspect


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(layers(), "m.onnx")
    return "m.onnx"


def on_the_cpu(description):
    metadata = description["metadata"]
    calls = [c for c in metadata["calls"] if "device_type" not in metadata["kernels"][c["kernel"]]]
    return {name for call in calls for name in call["sources"]}


def instructions(description, opcode):
    code = [
        step for function in description["executable"]["functions"] for step in function["code"]
    ]
    return [step for step in code if step["opcode"] == opcode]


def count_copies(description):
    if description["graph"] is None:
        return len(instructions(description, "device_copy"))
    return sum(node["name"].startswith("__copy") for node in description["graph"]["nodes"])


def test_a_model_is_wholly_on_the_gpu_unless_it_sorts(describe):
    whole = describe(layers())
    assert set(whole["graph"]["attrs"]["device_index"][1]) == {OPENCL}
    assert whole["metadata"]["device_constant_bytes"] == whole["metadata"]["constant_bytes"] > 0
    assert on_the_cpu(whole) == set()
    top = describe(TOP)
    assert (on_the_cpu(top), count_copies(top)) == ({"top"}, 1)


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize(
    ("placement", "nodes", "copies"),
    [
        ({"active": "cpu"}, {"active"}, 2),
        ({"a*": "cpu", "y": "cpu"}, {"active", "again", "y"}, 1),
        ({"*": "cpu", "again": "opencl"}, {"product", "active", "y"}, 2),
    ],
)
def test_overrides(describe, executor, placement, nodes, copies):
    description = describe(layers(), executor=executor, placement=placement)
    assert (on_the_cpu(description), count_copies(description)) == (nodes, copies)
    assert description["metadata"]["device_type"] == OPENCL


def test_a_model_that_is_all_placed_on_the_cpu_needs_no_gpu(describe):
    assert "device_type" not in describe(layers(), placement={"*": "cpu"})["metadata"]


def test_only_a_loops_condition_crosses_in_each_turn(describe):
    description = describe(LOOP, placement={"step": "cpu"})
    copies = [
        step["text"].partition(" from ")[2] for step in instructions(description, "device_copy")
    ]
    assert sorted(copies) == [
        "device 0 to device 1",
        "device 1 to device 0",
        "device 1 to device 0",
    ]
    code = description["executable"]["functions"][0]["code"]
    top = min(i + step["fields"][3] for i, step in enumerate(code) if is_backward(step))
    assert sum(step["opcode"] == "device_copy" for step in code[top:]) == 1


def is_backward(step):
    return step["opcode"] == "if" and step["fields"][3] < 0


def test_a_cache_stays_on_the_gpu(describe):
    description = describe(CACHE, state={"past": "present"})
    assert count_copies(description) == 0
    functions = {f["name"]: f["parameter_devices"] for f in description["executable"]["functions"]}
    assert functions == {"step": [1, 1, 1, 0], "main": [1, 1]}


def test_the_command_says_what_is_where(cli, source, tmp_path):
    options = "--target=opencl", "--place", "active=cpu", "--dump-ir=ir"
    summary = cli("compile", source, "-o", "m.so", *options)
    assert re.search(r"on the GPU +2 calls, .*\n +on the CPU +1 call, 0 B .*\n +copies +2", summary)
    (placed,) = tmp_path.glob("ir/*-placed.txt")
    assert re.search(r"^cpu %\d+: f32\[8, 32\] = copy %", placed.read_text(), re.MULTILINE)

    text = cli("inspect", "m.so", "--svg", "m.svg")
    assert re.search(r"Devices\n +opencl +2 calls, .*\n +cpu +1 call, .*\n +copies +2", text)
    assert re.findall(r"^ +\d+  (\w+) +float32 \[8, 32\] +(.*)", text, re.MULTILINE) == [
        ("opencl", "product"),
        ("cpu", "copy from opencl"),
        ("cpu", "active"),
        ("opencl", "copy from cpu"),
        ("opencl", "again, y"),
    ]
    drawn = "".join(ElementTree.parse("m.svg").getroot().itertext())
    assert "Memory plan on cpu" in drawn and "Memory plan on opencl" in drawn

    cli("compile", source, "-o", "vm.so", "--executor=vm", *options)
    assert re.search(r"\d+ +cpu +ferrule_\w+ +active", cli("inspect", "vm.so"))


def test_tvms_parts_carry_the_devices():
    built = tvm.build(layers(), "opencl", placement={"active": "cpu"})
    assert set(json.loads(built.graph_json)["attrs"]["device_index"][1]) == {CPU, OPENCL}
    with pytest.raises(ferrule.Error, match="the C runtime has no GPU"):
        built.export_object("unwritten")


@pytest.mark.parametrize(
    ("target", "placement", "words"),
    [
        ("opencl", {"score": "cpu"}, "matches no node that computes anything; there are such as"),
        ("opencl", {"top": "gpu"}, "node 'top' cannot be placed on the GPU, since it sorts"),
        ("opencl", {"scores": "cuda"}, "since the target is opencl"),
        ("native", {"scores": "gpu"}, "has no GPU"),
        ("opencl", ["scores"], "placement must be a dict"),
        ("opencl", {"scores": 0}, "the device of 'scores' must be"),
    ],
)
def test_bad_placements(target, placement, words):
    assert words in refusal(TOP, target=target, placement=placement)


def test_bad_flags(cli, cli_error, source, tmp_path):
    compile_command = "compile", source, "-o", "out", "--target=opencl"
    assert "as in --place conv1=cpu" in cli_error(*compile_command, "--place=active")
    assert "only Ferrule's runtime" in cli_error(
        *compile_command, "--emit=tvm", "--tvm-version=0.14.0"
    )
    cli(*compile_command)
    assert "out is compiled" in cli_error("bench", "out", "--target=opencl")
    (tmp_path / "k.json").write_text(json.dumps(accumulate()))
    assert "--place does not apply" in cli_error("compile", "k.json", "-o", "k.so", "--place=a=cpu")
