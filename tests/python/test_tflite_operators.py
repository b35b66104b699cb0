"""Each TFLite operator on seeded random operands, against LiteRT's reference kernels."""

import re
import zlib

import pytest
from suite import EVERYTHING
from tflite_cases import CASES, activated, convolution, dense, depthwise, pool, softmax
from tflite_models import Builder, check, schema

ROUNDS = 40 if EVERYTHING else 2


def seed_of(request, round):
    return [zlib.crc32(request.node.callspec.id.encode()), round]


@pytest.mark.parametrize(("case", "name", "dtype"), CASES)
def test_operator(request, case, name, dtype):
    for round in range(ROUNDS):
        b = Builder(seed_of(request, round), dtype)
        print("round", round)
        check(b, case(b, name))


@pytest.mark.parametrize("target", ["opencl", "x86-64-v2"])
@pytest.mark.parametrize(
    ("case", "name"),
    [
        (convolution, "CONV_2D"),
        (depthwise, "DEPTHWISE_CONV_2D"),
        (dense, "FULLY_CONNECTED"),
        (activated, "ADD"),
        (softmax, "SOFTMAX"),
        (pool, "AVERAGE_POOL_2D"),
    ],
)
def test_integers_are_exact_on_other_targets(case, name, target):
    b = Builder(1, "int8")
    check(b, case(b, name), target=target)


def test_the_manual_lists_what_is_supported_and_each_has_a_case(root, cli, tmp_path):
    b = Builder()
    x = b.input([1])
    names = {name for name in vars(schema.BuiltinOperator) if name.isupper()} - {"CUSTOM"}
    (tmp_path / "all.tflite").write_bytes(b.serialize([b.op(name, [x]) for name in names]))
    supported = names - set(
        re.findall(r"(\w+) +1 +unsupported", cli("inspect", tmp_path / "all.tflite"))
    )
    table = (root / "docs" / "tflite.md").read_text().split("## Operators")[1].split("\n## ")[0]
    assert set(re.findall(r"`([A-Z][A-Z_0-9]+)`", table)) == supported
    assert {case.values[1] for case in CASES} | {"RFFT2D"} == supported
