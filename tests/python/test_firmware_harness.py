"""How the command describes, guards and measures firmware whose C and manifest are known."""

import copy
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import firmware_folders
import numpy as np
import pytest
from firmware_folders import CORES, MANIFEST, TARGETS, X, assert_equal, given, toy

# pytest finds fixtures among a module's names.
run, bench, workplace = firmware_folders.run, firmware_folders.bench, firmware_folders.workplace


@pytest.fixture
def toy_error(cli_error):
    def run(*arguments, **options):
        message = cli_error("run", toy(*arguments, **options), *given({"x": X}), "-o", "none.npz")
        assert not Path("none.npz").exists()
        return message

    return run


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


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (X.astype(np.uint8), "input 'x' has type uint8, but the model takes int8"),
        (X.reshape(2, 2), "input 'x' has shape [2, 2], but the model takes [4]"),
    ],
)
def test_a_wrong_input(cli_error, value, message):
    assert message in cli_error("run", toy(), *given({"x": value}), "-o", "out.npz")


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
