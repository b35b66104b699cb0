"""`ferrule inspect`."""

import json
import re
from xml.etree import ElementTree

import onnx
import pytest
import sample_models
from sample_models import FOREIGN_TARGET

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def files(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspected")
    source = folder / "block.onnx"
    onnx.save(sample_models.residual_block(), source)
    cli("compile", source, "-o", folder / "block.so")
    cli("compile", source, "-o", folder / "foreign.so", "--target", FOREIGN_TARGET)
    cli("compile", source, "-o", folder / "tvm", "--emit", "tvm")
    return folder


@pytest.mark.parametrize(
    ("name", "kind", "text"),
    [
        ("block.so", "artifact", r"image +float32 +\[1, 8, 12, 12\]"),
        ("foreign.so", "artifact", FOREIGN_TARGET),
        ("tvm", "tvm", "/block/conv1, /block/relu"),
        ("tvm/kernels.so", "kernels", r"features +float32 +\[1, 8, 1, 1\]"),
        ("tvm/graph.json", "graph", r"image +float32 +\[1, 8, 12, 12\]"),
        ("tvm/params.bin", "params", r"p0 +float32"),
        ("block.onnx", "source", r"Conv +2"),
    ],
)
def test_every_kind_of_file(cli, files, name, kind, text):
    assert re.search(text, cli("inspect", files / name))
    assert json.loads(cli("inspect", files / name, "--json"))["format"] == kind


@pytest.mark.parametrize("name", ["block.so", "tvm/graph.json", "tvm/params.bin", "block.onnx"])
def test_a_cut_file_is_named(cli_error, files, tmp_path, name):
    data = (files / name).read_bytes()
    (tmp_path / "halved").write_bytes(data[: len(data) // 2])
    assert "halved" in cli_error("inspect", tmp_path / "halved")


def test_a_source_that_cannot_be_compiled(cli, tmp_path):
    onnx.save(sample_models.unsupported(), tmp_path / "model.onnx")
    text = cli("inspect", tmp_path / "model.onnx")
    assert re.search(r"x +float32 +\[batch, 3\]", text)
    assert re.search("Frobnicate +1 +unsupported", text)
    assert len(json.loads(cli("inspect", tmp_path / "model.onnx", "--json"))["unsupported"]) == 2


@pytest.mark.parametrize("name", ["block.so", "tvm", "tvm/graph.json"])
def test_the_drawing_has_the_graph_and_the_memory_plan(cli, files, tmp_path, name):
    cli("inspect", files / name, "--svg", tmp_path / "model.svg")
    drawing = ElementTree.parse(tmp_path / "model.svg")
    assert drawing.find(f"{SVG}g/{SVG}title").text == "image"
    steps, edges = drawing.findall(f"{SVG}g"), drawing.findall(f"{SVG}path[@class='edge']")
    assert len(edges) == len(steps)  # A chain, and the skip around the convolutions.

    blocks = [
        [float(block.get(key)) for key in ["x", "y", "width", "height"]]
        for block in drawing.findall(f"{SVG}rect[@class='block']")
    ]
    assert len(blocks) >= 2
    for index, (x, y, width, height) in enumerate(blocks):
        for other_x, other_y, other_width, other_height in blocks[:index]:
            across = min(x + width, other_x + other_width) - max(x, other_x)
            down = min(y + height, other_y + other_height) - max(y, other_y)
            assert across <= 2 or down <= 0


def test_only_a_graph_can_be_drawn(cli_error, files, tmp_path):
    for name in ["block.onnx", "tvm/params.bin", "tvm/kernels.so"]:
        assert "--svg" in cli_error("inspect", files / name, "--svg", tmp_path / "model.svg")


def test_names_stay_text(cli, tmp_path):
    name = '</text>&"é\\\x1b[31m'
    shown = name.replace("\x1b", r"\x1b")
    source, artifact, drawing = (tmp_path / f"model.{suffix}" for suffix in ["onnx", "so", "svg"])
    onnx.save(sample_models.difference(names=(name, "b", "y"), node=name + "!"), source)
    cli("compile", source, "-o", artifact)

    assert shown + "!" in cli("inspect", artifact, "--svg", drawing)
    assert json.loads(cli("inspect", artifact, "--json"))["metadata"]["inputs"][0]["name"] == name
    assert {shown, shown + "!"} <= {text.text for text in ElementTree.parse(drawing).iter()}


def test_files_that_tvm_wrote(cli, root, tmp_path):
    folders = sorted((root.parent / "shared" / "tvm").glob("fixtures*/graph_*"))
    if not folders:
        pytest.skip("../shared/tvm is absent")
    for folder in folders:
        graph = json.loads((folder / "graph.json").read_text())
        text = cli("inspect", folder / "graph.json", "--svg", tmp_path / "graph.svg")
        assert all(graph["nodes"][node]["name"] in text for node in graph["arg_nodes"])
        assert ElementTree.parse(tmp_path / "graph.svg").findall(f"{SVG}g")
        assert "a params file" in cli("inspect", folder / "params.bin")
