"""The command on models for firmware: compiling them to C, and running that with no board."""

import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import firmware_folders
import numpy as np
import onnx
import pytest
import sample_models
from firmware_folders import CORES, TARGETS, X, assert_equal, given, toy
from onnx_models import assert_close, floats, model_of, onnx_runtime, parse
from sample_models import A, B
from tflite_models import TINY, Builder, needs_tiny, run_litert, weights_and_bias

import ferrule

# pytest finds fixtures among a module's names.
run, bench, workplace = firmware_folders.run, firmware_folders.bench, firmware_folders.workplace


def saved(model):
    onnx.save(model, "model.onnx")
    return "model.onnx"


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


def read_manifest(path):
    return json.loads(Path(path).read_text())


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


@pytest.mark.parametrize("name", ["net.c", "net.h", "net.json"])
def test_the_users_own_files_are_not_overwritten(cli, cli_error, name):
    onnx.save(sample_models.difference(), "net.onnx")
    command = ["compile", "net.onnx", "-o", "src", "--emit=c", "--name=net"]
    cli(*command)
    cli(*command)
    Path("src", name).write_text("mine")
    assert f"src/{name} is not Ferrule's to overwrite" in cli_error(*command)
    assert Path("src", name).read_text() == "mine"


def test_a_misaligned_arena_is_an_error(cli, execute):
    onnx.save(sample_models.residual_block(), "net.onnx")
    cli("compile", "net.onnx", "-o", ".", "--emit=c", "--name=net")
    Path("main.c").write_text(r"""
        #include <stdio.h>
        #include "net.h"
        _Alignas(16) char arena[NET_ARENA_BYTES + 16];
        float x[NET_INPUT0_ELEMENTS], y[NET_OUTPUT0_ELEMENTS];
        int main(void) { for (int i = 0; i <= 16; i += 4) printf("%d ", net_run(x, y, arena + i)); }
        """)
    execute("cc", "main.c", "net.c")
    assert execute("./a.out").stdout == "0 -1 -1 -1 0 "


# inspect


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


def test_an_error_of_the_model_names_its_node(cli_error):
    inputs = {"x": np.int64([3, 10]), "total": np.zeros(2, np.float32)}
    source = saved(sample_models.running_total([2]))
    assert "/lookup" in cli_error(
        "run", source, *given(inputs), "--output=out.npz", "--target=cortex-m4"
    )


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


# bench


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
