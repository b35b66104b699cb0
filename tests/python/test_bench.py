"""The benchmark's fairness and its reports. Nothing here depends on how long anything takes."""

import importlib.util
import re
import sys
from xml.etree import ElementTree

import chart
import engines
import exports
import latency
import numpy as np
import onnx
import pytest
import sample_models
import stacks
import static
import tasks
from engines import FERRULE, ONNX_RUNTIME, OPENVINO
from suite import ROOT
from workbench import Workbench

import ferrule

BENCH = ROOT / "bench"

needs_openvino = pytest.mark.skipif(
    importlib.util.find_spec("openvino") is None, reason="openvino is in requirements/models.txt"
)


@pytest.mark.parametrize(("onnx_runtime", "openvino"), [(3, 8), (8, 3)])
def test_speed_is_over_the_faster_peer(onnx_runtime, openvino):
    seconds = {FERRULE: 2, ONNX_RUNTIME: onnx_runtime, OPENVINO: openvino}
    assert latency.Comparison(0, seconds).speedup == 1.5


def test_a_change_of_load_within_one_round_does_not_move_the_ratio():
    # The machine halves its speed after the second engine's third turn. Plain medians are 4 and 3.
    rounds = [[2, 3], [2, 3], [4, 3], [4, 6], [4, 6]]
    first, second = latency.at_typical_load(rounds)
    assert second / first == pytest.approx(1.5)
    assert latency.at_typical_load([[2, 3]] * 3) == pytest.approx([2, 3])


@pytest.mark.parametrize("engine", [FERRULE, OPENVINO])
@pytest.mark.parametrize("wrong", [[1, 1.001], [1, np.nan], [1]])
def test_a_wrong_result_is_never_timed(engine, wrong):
    calls = []

    def giving(values):
        return lambda feed: calls.append(feed) or [np.array(values, np.float32)]

    opened = {name: giving(wrong if name == engine else [1, 1]) for name in engines.OPENERS}
    with pytest.raises(latency.WrongResultError, match=f"^{engine}'s result"):
        latency.compare(opened, {}, seconds=1)
    assert len(calls) == len(opened)


def test_a_refused_model_is_a_missed_target(tmp_path, monkeypatch):
    model = sample_models.difference()
    model.graph.node[0].op_type = "Unheard"
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.setattr(exports, "static_models", lambda *_: [exports.Export("odd", tmp_path)])
    bench = Workbench(tmp_path, threads=[1], seconds=1, exporters=[], chosen_models=None)
    table = static.run(bench, static.ARCHITECTURES)
    assert re.search(r"odd +\| compiles +\| refused +\| \*\*no\*\*", table)
    assert not bench.speedups


def test_a_task_is_checked_in_every_output(tmp_path, monkeypatch):
    onnx.save(sample_models.difference(), tmp_path / "model.onnx")
    ones = np.ones(2, np.float32)
    monkeypatch.setattr(engines, "open_ferrule", lambda *_: lambda _: [ones, ones])
    monkeypatch.setattr(engines, "open_onnx_runtime", lambda *_: lambda _: [ones, ones * 2])
    monkeypatch.setattr(
        tasks, "subjects", lambda _: [tasks.Subject("odd", tmp_path / "model.onnx", {})]
    )
    bench = Workbench(tmp_path, threads=[1], seconds=1, exporters=[], chosen_models=None)
    assert re.search(r"odd +\| the same result .*\*\*no\*\*", tasks.run(bench))


def test_the_chart_draws_a_loss_as_large_as_the_same_gain():
    drawing = chart.draw({"Models": {"a <b>": {1: 2.0, 2: 0.5}}})
    root = ElementTree.fromstring(drawing)
    assert {"a <b>", "2.00", "0.50"} <= {element.text for element in root}
    gain, loss = root.findall("{*}rect")[-2:]
    assert (gain.get("fill"), loss.get("fill")) == (chart.GAIN, chart.LOSS)
    assert float(gain.get("width")) == pytest.approx(float(loss.get("width")), abs=0.2)
    assert float(loss.get("x")) > chart.LEFT
    assert float(loss.get("x")) + float(loss.get("width")) == pytest.approx(float(gain.get("x")))


@pytest.mark.parametrize(
    "source", [stacks.bottlenecks(2, lambda i: 33 + i), stacks.transformer(2)], ids=["conv", "text"]
)
def test_the_stacks_are_valid_models(source):
    onnx.checker.check_model(source, full_check=True)
    model = ferrule.compile(source)
    assert model.outputs[0].shape == model.inputs[0].shape


@needs_openvino
def test_openvino_runs_without_its_telemetry(execute, tmp_path):
    onnx.save(sample_models.difference(), tmp_path / "model.onnx")
    script = f"""
import sys, engines, numpy as np
run = engines.open_openvino({str(tmp_path / "model.onnx")!r}, 1)
print(run(dict(a=np.full((2, 3), 5, "f"), b=np.ones((2, 3), "f")))[0].sum())
print([name for name, module in sys.modules.items() if module and "telemetry" in name])
"""
    assert execute(sys.executable, "-c", script, cwd=BENCH).stdout == "24.0\n[]\n"


def test_the_benchmark_of_code_size(execute):
    output = execute(sys.executable, BENCH / "run.py", "--suites=size").stdout
    assert len(re.findall(r"\| +[\d,]+ bytes", output)) == 3


@pytest.mark.slow
def test_the_benchmark_of_dynamic_models(execute):
    options = ["--suites=dynamic", "--threads=2", "--seconds=0.01", "--calls=20"]
    output = execute(sys.executable, BENCH / "run.py", *options).stdout
    assert "| LSTM   |     3 |    250 |" in output
    assert "MiniLM's time over its static build's" in output


@pytest.mark.slow
def test_the_benchmark(execute):
    options = ["--suites=vision", "--models=resnet18", "--seconds=0.1"]
    options += ["--exporters", "torchscript", "dynamo"]
    output = execute(sys.executable, BENCH / "run.py", *options).stdout
    assert "| resnet18, torchscript " in output
    assert "| resnet18, dynamo " in output
    assert "Speed on 2 threads, geometric mean" in output
