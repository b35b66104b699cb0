"""The command on firmware: compiling to C, describing it, and running it with no board."""

import copy
import json
import os
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
import sample_models
from onnx_models import assert_close, floats, model_of, onnx_runtime, parse
from sample_models import A, B
from test_tflite_operators import weights_and_bias
from tflite_models import Builder, run_litert

import ferrule

TINY = Path(__file__).parents[3] / "shared" / "tiny"
CORES = ["cortex-m4", "cortex-m55"]
TARGETS = [*CORES, "c"]

needs_tiny = pytest.mark.skipif(not TINY.is_dir(), reason="../shared/tiny is absent")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """Each test has a current folder, and the command leaves nothing in the temporary one."""
    temporary = tmp_path / "temporary files"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(temporary.glob("ferrule-*"))


def saved(model):
    onnx.save(model, "model.onnx")
    return "model.onnx"


def given(inputs):
    flags = []
    for number, (name, value) in enumerate(inputs.items()):
        np.save(f"{number}.npy", value)
        flags.append(f"--input={name}={number}.npy")
    return flags


@pytest.fixture
def run(cli):
    def run(model, inputs, *flags):
        assert cli("run", model, *given(inputs), "-o", "out.npz", *flags) == ""
        return list(np.load("out.npz").values())

    return run


@pytest.fixture
def bench(cli):
    return lambda *arguments: json.loads(cli("bench", *arguments, "--json"))


@pytest.fixture
def network():
    """An int8 network whose widest tensors are in the middle: its file, inputs and outputs."""
    b = Builder(0, "int8")
    x = b.input([1, 32, 32, 3], name="image")
    for before, after, stride in [(3, 16, 1), (16, 16, 1), (16, 4, 2)]:
        operands = weights_and_bias(b, x, [after, 3, 3, before], 0)
        x = b.op("CONV_2D", [x, *operands], b.result(), strideH=stride, strideW=stride)
    model = b.serialize(x)
    Path("network.tflite").write_bytes(model)
    return "network.tflite", b.feeds, run_litert(model, b.feeds)


def assert_equal(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def read_manifest(path):
    return json.loads(Path(path).read_text())


# Firmware that is written here, so that what it does is known.

BYTES = {"dtype": "int8", "shape": [4]}
IMAGE = {"dtype": "int8", "shape": [1, 8, 5, 1]}
X = np.int8([1, 2, 3, 4])
COPY = "for (int i = 0; i < 4; ++i) y[i] = x[i];"


def layer(name, inputs, output):
    described = {"kind": "dense", "function": f"dense_{output}", "sources": [name]}
    return described | {"inputs": inputs, "output": output, "weight_bytes": 0, "operations": 9}


MANIFEST = {
    "format": "ferrule-firmware",
    "version": 1,
    "name": "toy",
    "target": "c",
    "arena_bytes": 80,
    "weight_bytes": 0,
    "inputs": [BYTES | {"name": "x", "tensor": 0, "scale": 0.5, "zero_point": -3}],
    "outputs": [BYTES | {"name": "y", "tensor": 4}],
    "errors": ["node 'pick': an index is out of range"],
    "tensors": [
        BYTES | {"bytes": 4},
        IMAGE | {"bytes": 40, "offset": 10, "first": 0, "last": 1},
        IMAGE | {"bytes": 15, "offset": 50, "first": 1, "last": 1, "rows": 3},
        IMAGE | {"bytes": 40, "offset": 0, "first": 1, "last": 2},
        BYTES | {"bytes": 4},
    ],
    "steps": [
        {"layers": [layer("first", [0], 1)]},
        {
            "scratch": {"offset": 68, "bytes": 12},
            "layers": [layer("<script>&", [1], 2), layer("third", [2], 3)],
        },
        {"layers": [layer("last", [3], 4)]},
    ],
}


def toy(body="", target="c", before="", **changes):
    """Writes a folder whose function copies x to y, after the statements of `body`."""
    manifest = MANIFEST | {"target": target} | changes
    folder = Path("toy")
    folder.mkdir(exist_ok=True)
    declaration = "int toy_run(const int8_t* x, int8_t* y, void* memory)"
    sizes = {"INPUT0": 4, "OUTPUT0": 4, "ARENA": manifest["arena_bytes"]}
    macros = "".join(f"#define TOY_{name}_BYTES {size}\n" for name, size in sizes.items())
    (folder / "toy.h").write_text(f"#include <stdint.h>\n{macros}{declaration};\n")
    definition = f"{declaration} {{ volatile int8_t* arena = memory; {body} {COPY} return 0; }}"
    (folder / "toy.c").write_text(f'#include "toy.h"\n{before}\n{definition}\n')
    (folder / "toy.json").write_text(json.dumps(manifest))
    return folder


@pytest.fixture
def toy_error(cli_error):
    def run(*arguments, **options):
        message = cli_error("run", toy(*arguments, **options), *given({"x": X}), "-o", "none.npz")
        assert not Path("none.npz").exists()
        return message

    return run


# compile


@pytest.mark.parametrize(
    ("flags", "target"),
    [*[([f"--target={each}"], each) for each in TARGETS], (["--emit=c"], "c")],
)
def test_a_target_for_firmware_gives_c_and_its_exact_sizes(cli, network, flags, target):
    report = cli("compile", network[0], "-o", "out", "--name=net", *flags)
    assert {"net.c", "net.h", "net.json"} <= {path.name for path in Path("out").iterdir()}
    manifest = read_manifest("out/net.json")
    assert manifest["target"] == target
    assert report.startswith(f"Compiled out for {target} in ")
    assert re.search(rf"arena +{manifest['arena_bytes']:,} bytes", report)
    assert re.search(rf"weights +{manifest['weight_bytes']:,} bytes", report)


def test_an_object_is_still_what_is_asked_for(cli):
    cli(
        "compile",
        saved(sample_models.difference()),
        "--output=out",
        "--emit=object",
        "--target=cortex-m4",
    )
    assert Path("out/kernels.o").exists()
    assert not list(Path("out").glob("*.c"))


@pytest.mark.parametrize("target", TARGETS)
def test_the_least_ram_that_is_named_is_enough(cli, cli_error, run, network, target):
    source, inputs, expected = network
    command = ["compile", source, "-o", "out", "--target", target, "--ram-limit"]
    numbers = re.findall(r"\d+", cli_error(*command, "1").replace(",", ""))
    least = max(map(int, numbers))
    cli_error(*command, least - 1)
    report = cli(*command, least)
    assert read_manifest("out/default.json")["arena_bytes"] == least < 32 * 32 * 16
    assert re.search(r"by rows +\d layers, from '.+' to '.+'", report)
    assert_equal(run("out", inputs), expected)


def test_units_of_ram_are_powers_of_two(cli_error, network):
    def refusal(limit):
        return cli_error("compile", network[0], "-o", "out", "--emit=c", "--ram-limit", limit)

    assert len({refusal(each) for each in ["1024", "1024B", "1K", "1k", "1KB", "1KiB"]}) == 1
    assert refusal("1000") != refusal("1K")


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        *[(each, "expected a whole number") for each in ["K", "-1", "1.5K", "32X", "3 2", "0x20"]],
        ("0", "the least limit is 1 byte"),
        ("18446744073709551616", "too large"),
        ("18014398509481984K", "too large"),
    ],
)
def test_a_bad_ram_limit(cli_error, limit, message):
    source = saved(sample_models.difference())
    error = cli_error("compile", source, "-o", "out", "--emit=c", f"--ram-limit={limit}")
    assert f"--ram-limit {limit}: " in error
    assert message in error


def test_a_ram_limit_is_never_ignored(cli_error, root):
    source = saved(sample_models.difference())
    kernel = root / "examples" / "kernels" / "momentum.json"
    for command in [["compile", "-o", "out", source], ["compile", "-o", "out", kernel]]:
        assert "--ram-limit" in cli_error(*command, "--ram-limit=1M")
    for model in [source, kernel, toy()]:
        assert "--ram-limit" in cli_error("bench", model, "--ram-limit=1M")


def test_the_source_is_not_overwritten(cli_error):
    onnx.save(sample_models.difference(), "net.c")
    assert "overwrite" in cli_error("compile", "net.c", "-o", ".", "--emit=c", "--name=net")


# inspect


def test_inspect_gives_the_signature_and_the_steps(cli):
    lines = [" ".join(line.split()) for line in cli("inspect", toy()).splitlines()]
    assert lines[0] == "toy: C for firmware"
    for line in [
        "function toy_run",
        "arena 80 bytes, besides inputs and outputs",
        "by rows 2 layers, from '<script>&' to 'third'",
        "x int8 [4] 4 bytes scale 0.5, zero point -3",
        "1 node 'pick': an index is out of range",
        "1 dense_2 int8 [1, 8, 5, 1] 15 at 50, 3 rows 12 at 68 0 9 <script>&",
        "+ dense_3 int8 [1, 8, 5, 1] 40 at 0 - 0 9 third",
    ]:
        assert line in lines
    assert json.loads(cli("inspect", "toy/toy.json", "--json")) == MANIFEST


def test_the_drawing_shows_rings_scratch_and_overlaps(cli):
    cli("inspect", toy(), "--svg", "plan.svg")
    drawing = ElementTree.parse("plan.svg").getroot()
    assert {"<script>&", "by rows"} <= {text.text for text in drawing.findall(".//{*}text")}
    assert drawing.find(".//{*}script") is None
    boxes = {
        box.findtext("{*}title"): [float(box.get(key)) for key in ["x", "width", "y", "height"]]
        for box in drawing.findall("{*}rect[@class='block']")
    }
    result, earlier = boxes["40 bytes at offset 0"], boxes["40 bytes at offset 10"]
    overlap = boxes["result over input: 30 bytes at offset 10"]
    assert overlap[:2] == [earlier[0], result[0] + result[1] - earlier[0]]
    assert overlap[2:] == [result[2], earlier[2] + earlier[3] - result[2]]
    assert boxes["ring of rows: 15 bytes at offset 50"][2:] == overlap[2:]
    assert boxes["scratch: 12 bytes at offset 68"][2:] == overlap[2:]


def test_inspect_reads_what_compile_writes(cli, network):
    cli("compile", network[0], "-o", "out", "--target=cortex-m4")
    assert re.search(
        r"image +int8 +\[1, 32, 32, 3\].* scale ", cli("inspect", "out", "--svg=a.svg")
    )
    arena = read_manifest("out/default.json")["arena_bytes"]
    assert f"an arena of {arena:,} bytes" in "".join(
        ElementTree.parse("a.svg").getroot().itertext()
    )


def test_a_folder_of_several_models_needs_one_named(cli, cli_error, run):
    cli("compile", saved(sample_models.difference()), "-o", toy(), "--emit=c", "--name=other")
    for command in ["inspect", "bench"]:
        assert "toy/other.json or toy/toy.json" in cli_error(command, "toy")
    assert_equal(run("toy/toy.json", {"x": X}), [X])
    assert_equal(run("toy/other.json", {"a": A, "b": B}), [A - B])


def with_value(path, value):
    manifest = parent = copy.deepcopy(MANIFEST)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(manifest)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 2, "has version 2"),
        (["name"], "../toy", "name should be a C identifier"),
        (["target"], "cuda", "target should be cortex-m4, cortex-m55 or c"),
        (["arena_bytes"], -1, "arena_bytes should be from 0"),
        (["inputs", 0, "scale"], "big", "inputs[0].scale should be a float32"),
        (["inputs", 0, "scale"], 1e300, "inputs[0].scale should be a float32"),
        (["inputs", 0, "dtype"], "int9", "dtype should be the name of an element type"),
        (["inputs", 0, "shape"], [2**40, 2**40], "over the limit"),
        (["outputs", 0, "tensor"], 5, "tensor should be the number of one of the 5 tensors"),
        (["tensors", 1, "offset"], 41, "tensors[1].bytes should be from 0 to 39"),
        (["tensors", 1, "first"], 2, "tensors[1].first should be from 0 to 1"),
        (["tensors", 1, "last"], 3, "last should be the number of one of the 3 steps"),
        (["steps", 0, "layers"], [], "steps[0].layers should be a list of at least 1"),
        (["steps", 0, "layers", 0, "inputs"], [7], "inputs[0] should be the number of one"),
        (["steps", 1, "scratch"], None, "scratch should be an object"),
    ],
)
def test_a_damaged_manifest(cli_error, path, value, message):
    Path("toy.json").write_text(with_value(path, value))
    error = cli_error("inspect", "toy.json", "--svg=plan.svg")
    assert error.startswith("error: toy.json: ")
    assert message in error


def test_a_manifest_that_is_cut_short(cli_error):
    (toy() / "toy.json").write_text(json.dumps(MANIFEST)[:200])
    assert "toy.json: invalid JSON" in cli_error("inspect", "toy")


def test_a_plan_may_be_in_any_order(cli):
    """A layer that reads a later one's result, or its own, is wrong but can be drawn."""
    Path("toy.json").write_text(with_value(["steps", 0, "layers", 0, "inputs"], [1, 4, 4]))
    cli("inspect", "toy.json", "--svg=plan.svg")
    assert len(ElementTree.parse("plan.svg").findall("{*}path[@class='edge']")) == 4


# run


@pytest.mark.parametrize("target", TARGETS)
def test_a_float_model(run, target):
    model, inputs = sample_models.residual_block(), {"image": sample_models.IMAGE}
    assert_close(run(saved(model), inputs, "--target", target), onnx_runtime(model, inputs))


def lstm(steps):
    node = onnx.helper.make_node("LSTM", ["x", "w", "r"], ["y"], "memory", hidden_size=3)
    inputs = {"x": floats(steps, 1, 2)}
    weights = {"w": floats(1, 12, 2, seed=1), "r": floats(1, 12, 3, seed=2)}
    return model_of([node], inputs, weights=weights), inputs


def test_a_recurrent_layer_is_written_out_up_to_a_limit(run, cli_error):
    model, inputs = lstm(20)
    assert_close(run(saved(model), inputs, "--target", "cortex-m4"), onnx_runtime(model, inputs))
    message = cli_error("compile", saved(lstm(129)[0]), "--target", "c", "-o", "out")
    assert re.search("node 'memory'.* at most 128 steps of a recurrent layer", message)


def test_the_stack_does_not_grow_with_the_layers(bench):
    short, long = (bench(saved(lstm(n)[0]), "--target", "cortex-m4") for n in (16, 64))
    assert long["stack_bytes"] <= short["stack_bytes"] + 64 < 1024


def test_a_depthwise_convolution_of_uint8_needs_no_arena(bench, run):
    b = Builder(0, "uint8")
    x = b.input([1, 16, 16, 8], name="image")
    model = b.serialize(
        b.op(
            "DEPTHWISE_CONV_2D",
            [x, *weights_and_bias(b, x, [1, 3, 3, 8], 3)],
            b.result(),
            strideH=1,
            strideW=1,
        )
    )
    Path("model.tflite").write_bytes(model)
    assert bench("model.tflite", "--target", "cortex-m4")["arena_bytes"] == 16
    np.testing.assert_array_equal(
        run("model.tflite", b.feeds, "--target", "cortex-m55"), run_litert(model, b.feeds)
    )


QUANTISED = {
    "qdq": """
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        real = DequantizeLinear(planes, x_scale, x_zero)
        filters = DequantizeLinear(w, w_scale)
        sums = Conv<pads = [1, 0, 1, 0]>(real, filters)
        steps = QuantizeLinear(sums, y_scale, y_zero)""",
    "qlinear": """
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        steps = QLinearConv<pads = [1, 0, 1, 0]>(
            planes, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero)""",
}


@pytest.mark.parametrize(("form", "target"), [("qdq", "cortex-m4"), ("qlinear", "cortex-m55")])
def test_a_quantised_onnx_model_has_its_scales_in_the_header(cli, run, form, target):
    random = np.random.default_rng(0)
    weights = ", ".join(map(str, random.integers(-127, 128, 96)))
    model = parse(f"""
        g (int8[1, 6, 5, 4] x) => (int8[1, 240] y)
        <float x_scale = {{0.5}}, int8 x_zero = {{-7}}, float w_scale = {{0.0078125}},
         int8 w_zero = {{0}}, int8[8, 4, 3, 1] w = {{{weights}}}, int8 y_zero = {{11}}> {{
            y_scale = Constant<value = float {{2.0}}>()
            {QUANTISED[form]}
            y = Flatten(steps)
        }}""")
    cli("compile", saved(model), "--target", target, "--name", "net", "-o", "net")
    macros = dict(re.findall(r"#define NET_(\w+) \((.*)\)", Path("net/net.h").read_text()))
    assert {key: float(value.rstrip("f")) for key, value in macros.items()} == {
        "INPUT0_SCALE": 0.5,
        "INPUT0_ZERO_POINT": -7,
        "OUTPUT0_SCALE": 2,
        "OUTPUT0_ZERO_POINT": 11,
    }
    inputs = {"x": random.integers(-128, 128, (1, 6, 5, 4), np.int8)}
    np.testing.assert_array_equal(run("net", inputs), ferrule.compile(model).run(inputs))


@needs_tiny
@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize(
    "name", ["kws_ref_model", "vww_96_int8", "pretrainedResnet_quant", "ad01_int8"]
)
def test_the_models_of_mlperf_tiny_are_exact(cli, run, name, core):
    source = TINY / f"{name}.tflite"
    (port,) = json.loads(cli("inspect", source, "--json"))["inputs"]
    shape = [extent if isinstance(extent, int) else 1 for extent in port["shape"]]
    # Louder noise would leave a classifier sure of one class, whatever went wrong.
    noise = np.random.default_rng(0).normal(port["zero_points"][0], 3, shape)
    inputs = {port["name"]: noise.clip(-128, 127).astype(np.int8)}
    assert_equal(run(source, inputs, "--target", core), run_litert(source.read_bytes(), inputs))


@pytest.mark.parametrize("target", ["cortex-m4", "c"])
def test_inputs_of_every_kind_arrive(run, target):
    arrays = {
        "columns": np.asfortranarray(np.arange(24, dtype=np.int16).reshape(2, 3, 4)),
        'a "*/ name\\': np.array([True, False, True]),
        "half": np.float16([1.5, -2]),
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3), np.float32),
    }
    results = run(saved(sample_models.identities(arrays)), arrays, "--target", target)
    assert_equal(results, arrays.values())


def test_a_free_size_comes_from_the_input_or_a_flag(run, bench, cli_error):
    source, x = saved(sample_models.dense()), np.ones((3, 32), np.float32)
    assert_equal(run(source, {"x": x}, "--target=c"), [x @ sample_models.W])
    assert bench(source, "--target=cortex-m4", "--shape=x=2,32")["instructions"] > 2 * 32 * 48
    assert "--shape" in cli_error("bench", source, "--target=cortex-m4")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (X.astype(np.uint8), "input 'x' has type uint8, but the model takes int8"),
        (X.reshape(2, 2), "input 'x' has shape [2, 2], but the model takes [4]"),
    ],
)
def test_a_wrong_input(cli_error, value, message):
    assert message in cli_error("run", toy(), *given({"x": value}), "-o", "out.npz")


def test_an_error_of_the_model_names_its_node(cli_error):
    inputs = {"x": np.int64([3, 10]), "total": np.zeros(2, np.float32)}
    source = saved(sample_models.running_total([2]))
    assert "/lookup" in cli_error(
        "run", source, *given(inputs), "--output=out.npz", "--target=cortex-m4"
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("arena[80] ^= 1;", "wrote outside the arena, at offset 80 of its 80 bytes"),
        ("arena[-1] ^= 1;", "wrote outside the arena, at offset -1 "),
        ("y[4] ^= 1;", "wrote outside output 'y', at offset 4 of its 4 bytes"),
        ("((int8_t*)x)[2] = 0;", "changed byte 2 of input 'x'"),
        ("if (x[0]) return 1;", "node 'pick': an index is out of range"),
        ("if (x[0]) return 2;", "toy_run returned 2"),
    ],
)
def test_firmware_that_misbehaves(toy_error, target, body, message):
    assert message in toy_error(body, target)


@pytest.mark.parametrize("target", TARGETS)
def test_memory_is_junk_and_aligned_no_more_than_it_must_be(run, target):
    body = """int sum = 0;
        for (int i = 0; i < 80; ++i) sum += arena[i] == arena[0];
        if (sum > 8 || (uintptr_t)arena % 32 != 16 || (uintptr_t)x % 2 == 0) return 1;"""
    assert_equal(run(toy(body, target), {"x": X}), [X])


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (x[0]) __builtin_trap();", "an instruction that the core cannot execute"),
        ("*(volatile int*)0xFFFFFFF0 = 1;", "an access to an address with no memory"),
        ('__asm__ volatile("ldrd r0, r1, [%0]" :: "r"(x) : "r0", "r1");', "is not aligned"),
        (
            "volatile char deep[1 << 20]; deep[0] = 1; arena[0] = deep[0];",
            "an overflow of the stack",
        ),
    ],
)
def test_a_fault_on_a_board_is_an_error(toy_error, core, body, message):
    error = toy_error(body, core)
    assert message in error
    assert "peer" not in error


def test_a_fault_on_the_host_is_an_error(toy_error):
    assert "the firmware stopped: Segmentation fault" in toy_error("*(volatile int*)8 = 1;")


def test_firmware_that_never_ends_is_stopped(toy_error):
    assert "did not finish in 5 seconds" in toy_error("while (x[0]) ++arena[0];", "cortex-m4")


def test_the_size_of_the_board(run, toy_error):
    size = 15 << 20
    fits = toy(f"arena[{size - 1}] = 1;", "cortex-m4", arena_bytes=size)
    assert_equal(run(fits, {"x": X}), [X])
    for options in [{"arena_bytes": 16 << 20}, {"before": "char table[16 << 20];"}]:
        assert "mps2-an386, has room for 16.5 MB" in toy_error("", "cortex-m4", **options)
    larger = toy("arena[20 << 20] = 1;", "cortex-m55", arena_bytes=21 << 20)
    assert_equal(run(larger, {"x": X}), [X])


def test_a_folder_that_is_not_whole(cli_error, toy_error):
    assert re.search(r"cannot build the firmware:\n.*nonsense", toy_error("nonsense;"), re.S)
    (toy() / "toy.json").write_text(json.dumps(MANIFEST | {"arena_bytes": 96}))
    assert "the header and the manifest are not of one model" in cli_error("bench", "toy")
    (toy() / "toy.c").unlink()
    assert "toy/toy.c, which is missing" in cli_error("bench", "toy")


@pytest.mark.parametrize(
    ("target", "missing", "advice"),
    [
        ("cortex-m4", "qemu-system-arm", "libnewlib-arm-none-eabi and qemu-system-arm"),
        ("cortex-m55", "arm-none-eabi-gcc", "Debian's gcc-arm-none-eabi"),
        ("c", "cc", "install a C compiler"),
    ],
)
def test_a_missing_tool_is_named(toy_error, monkeypatch, tmp_path, target, missing, advice):
    for tool in {"ferrule", "qemu-system-arm", "arm-none-eabi-gcc"} - {missing}:
        Path(tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    error = toy_error("", target)
    assert f"cannot start {missing}: " in error
    assert advice in error


def test_what_does_not_take_firmware(cli_error, root):
    source = saved(sample_models.difference())
    assert "does not take firmware" in cli_error("verify", source, "--target=cortex-m55")
    assert "verify needs an ONNX or TFLite file" in cli_error("verify", toy())
    assert "firmware for a Cortex-M" in cli_error("profile", toy())
    assert "--trace does not apply" in cli_error("profile", toy(), "--trace=trace.json")
    kernel = root / "examples" / "kernels" / "momentum.json"
    assert "--target c does not apply" in cli_error("compile", kernel, "-o", "out", "--target=c")
    assert "firmware runs on one thread" in cli_error("bench", toy(), "--threads=2")
    assert "is compiled" in cli_error("bench", toy(), "--target=cortex-m4")
    assert "is C for firmware, not a source model" in cli_error("compile", toy(), "-o", "out")


# bench and profile


@pytest.mark.parametrize("core", CORES)
def test_bench_measures_what_is_known(bench, cli, core):
    plain = bench(toy("", core))
    assert plain["instructions"] <= 100
    assert (plain["static_ram_bytes"], plain["library_bytes"], plain["arena_bytes"]) == (0, 0, 80)

    body = """volatile int8_t frame[600];
        volatile uint64_t wide = 7;
        frame[0] = table[wide / counts[0]];
        unsigned turns = 1500000;
        __asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(turns) : : "cc");"""
    before = "const int8_t table[5000] = {1}; uint64_t counts[5] = {1}; char spare[60];"
    known = bench(toy(body, core, before))
    assert 3_000_000 <= known["instructions"] <= 3_000_200
    assert 600 <= known["stack_bytes"] <= 700
    assert known["static_ram_bytes"] == 100
    assert 5040 < known["flash_bytes"] < 5300
    assert known["library_bytes"] > 100  # Of the division.
    assert re.search(rf"instructions +{known['instructions']:,} .*not cycles", cli("bench", "toy"))


@pytest.mark.parametrize("core", CORES)
def test_profile_finds_where_the_instructions_are(cli, core):
    spin = """static __attribute__((noinline)) void {}(unsigned turns) {{
        __asm__ volatile("1: subs %0, #1; bne 1b @ {}" : "+r"(turns) : : "cc"); }}\n"""
    before = "".join(spin.format(name, name) for name in ["dense_1", "dense_3", "helper"])
    folder = toy("dense_3(300000); dense_1(100000); helper(50000); dense_3(50000);", core, before)
    functions = json.loads(cli("profile", folder, "--json"))["functions"]
    counts = {each["function"]: each["instructions"] for each in functions}
    assert list(counts)[:4] == ["dense_1", "dense_2", "dense_3", "dense_4"]
    for name, count in {"dense_1": 2e5, "dense_2": 0, "dense_3": 7e5, "helper": 1e5}.items():
        assert counts[name] == pytest.approx(count, abs=1000)
    assert re.search(r"dense_3 +1 +[\d,]+ +70.0% +[\d.]+ +third", cli("profile", folder))


def test_bench_takes_a_source_and_a_limit(bench, network):
    figures = bench(network[0], "--target=cortex-m4", "--ram-limit=12K")
    assert 0 < figures["arena_bytes"] <= 12 * 1024
    assert figures["weight_bytes"] < figures["flash_bytes"]
    assert figures["static_ram_bytes"] == 0


def test_bench_on_the_host_gives_time(bench, network):
    figures = bench(network[0], "--target=c", "--runs=5")
    assert (figures["runs"], figures["threads"]) == (5, 1)
    assert 0 < figures["seconds"]["min"] <= figures["seconds"]["max"]


@needs_tiny
def test_the_benchmark(execute, root):
    options = ["--suites=firmware", "--models=ad01_int8"]
    output = execute(sys.executable, root / "bench" / "run.py", *options).stdout
    assert re.search(r"anomaly detection +\| cortex-m4 +\| +[\d,]+ \| +[\d.]+× ", output)
    assert re.search(r"anomaly detection +\| cortex-m55 +\| +[\d,]+ \|", output)


@pytest.mark.parametrize("core", CORES)
def test_the_example(execute, root, core):
    example = root / "examples" / "firmware"
    environment = {name: value for name, value in os.environ.items() if "FLAGS" not in name}
    options = [
        "--toolchain=cortex-m.cmake",
        f"-DCORE={core}",
        "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
    ]
    execute("cmake", "-S", example, "-B", "build", *options, env=environment)
    process = execute("cmake", "--build", "build", "--target", "run", timeout=300)
    readings = re.findall(r"(\d) is read as (\d)", process.stdout + process.stderr)
    assert readings == [(digit, digit) for digit in "0123456789"]
