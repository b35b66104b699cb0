"""A model over the rows of a table, alone and on a Ray cluster of this machine."""

import os
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx_models import floats, parse
from suite import blocks

import ferrule
from ferrule._rows import RowMapper


def doubler(shape):
    source = parse(f"""
        g (float[{shape}] x) => (float[{shape}] y, float total) {{
            y = Add(x, x)
            total = ReduceSum<keepdims = 0>(x)
        }}""")
    return ferrule.compile(source)


@pytest.mark.parametrize("batch", ["n", 1, 4, 16])
def test_any_batch_gives_each_row_its_result(batch):
    x = floats(10, 3)
    mapper = RowMapper(doubler(f"{batch}, 3"), {"x": "features"}, {"y": "twice"})
    result = mapper({"id": np.arange(10), "features": x})
    assert list(result) == ["id", "features", "twice"]
    np.testing.assert_array_equal(result["twice"], 2 * x, strict=True)


@pytest.mark.parametrize("batch", ["n", 2])
def test_rows_of_different_lengths(batch):
    rows = [floats(length) for length in (3, 1, 5)]
    mapper = RowMapper(doubler(f"{batch}, length"), None, {"y": "y"})
    results = mapper({"x": np.fromiter(rows, object)})["y"]
    for result, row in zip(results, rows, strict=True):
        np.testing.assert_array_equal(result, 2 * row, strict=True)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"x": "absent"}, {"y": "y"}, r"needs the column 'absent', but there are \['x'\]"),
        ({"z": "x"}, {"y": "y"}, "the model has no input 'z'"),
        (None, {"z": "z"}, "the model has no output 'z'"),
        (None, {"y": "x"}, "output 'y' would replace the column 'x'"),
        (None, None, r"output 'total' has the shape \[\], but needs a row for each of 2"),
    ],
)
def test_columns_that_do_not_fit(inputs, outputs, message):
    with pytest.raises(ferrule.Error, match=message):
        RowMapper(doubler("n, 3"), inputs, outputs)({"x": floats(2, 3)})


def test_the_extra_is_named_if_it_is_missing(execute):
    program = "import sys, ferrule; sys.modules['ray'] = None; ferrule.ray"
    assert "pip install 'ferrule[ray]'" in execute(sys.executable, "-c", program, status=1).stderr


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        # These keep the cluster on loopback, and stop its reports.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("HOME", folder)  # For the token that Ray makes.
        ray = pytest.importorskip("ray")
        ray.init(
            address="local",
            num_cpus=5,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=256 << 20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        yield ray
        ray.shutdown()


def numbered_rows(ray, count):
    def features(batch):
        return batch | {"x": np.repeat(batch["id"][:, None], 3, axis=1).astype(np.float32)}

    return ray.data.range(count, override_num_blocks=20).map_batches(features).materialize()


@pytest.mark.slow
def test_a_worker_dies_part_way_and_no_row_is_lost(ray, tmp_path, monkeypatch):
    log, victim = tmp_path / "loads", tmp_path / "victim"

    class Watched(ferrule.ray._Worker):
        """Notes each load, and is killed if it is the first to meet the middle row."""

        def __init__(self, *arguments):
            load = ferrule.load

            def noted(path, threads, limits):
                with log.open("a") as file:
                    print(os.getpid(), threads, file=file)
                return load(path, threads, limits)

            ferrule.load = noted
            super().__init__(*arguments)

        def __call__(self, columns):
            if 500 in columns["id"] and not victim.exists():
                victim.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(columns)

    monkeypatch.setattr(ferrule.ray, "_Worker", Watched)
    scored = ferrule.ray.predict(
        numbered_rows(ray, 1000), doubler("8, 3"), outputs={"y": "y"}, cpus=2, workers=2
    )
    rows = sorted((row["id"], row["y"].tolist()) for row in scored.take_all())
    assert rows == [(number, [2 * number] * 3) for number in range(1000)]

    loads = [line.split() for line in log.read_text().splitlines()]
    assert [threads for _, threads in loads] == ["2"] * len({process for process, _ in loads})
    assert len(loads) <= 3
    assert not Path("/proc", victim.read_text()).exists()


@pytest.mark.slow
def test_a_saved_model_and_its_errors(ray, tmp_path):
    rows, path = numbered_rows(ray, 100), tmp_path / "model.so"
    doubler("n, 3").save(path)
    scored = ferrule.ray.predict(rows, path, outputs={"y": "y"})
    path.unlink()
    assert sum(row["y"].sum() for row in scored.take_all()) == 6 * sum(range(100))

    with pytest.raises(ferrule.Error, match=r"cannot read .*model\.so: No such file"):
        ferrule.ray.predict(rows, path)
    with pytest.raises(ferrule.Error, match="cpus must be a whole number from 1 up"):
        ferrule.ray.predict(rows, path, cpus=0.5)
    with pytest.raises(ray.exceptions.RayError, match="needs the column 'absent'"):
        ferrule.ray.predict(rows, doubler("n, 3"), inputs={"x": "absent"}).take_all()


@pytest.mark.slow
def test_the_example_in_the_manual(ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = floats(10, 3, 4, 4)
    ray.data.from_items([{"pixels": each} for each in pixels]).write_parquet(tmp_path / "images")
    source = parse("g (float[n, 3, 4, 4] image) => (y) { y = Neg(image) }")
    ferrule.compile(source).save("resnet50.so")
    [example] = [block for block in blocks("docs/python.md", "python") if "ray.data" in block]
    exec(example.replace("/data", str(tmp_path)), {"ray": ray, "ferrule": ferrule})
    scores = ray.data.read_parquet(tmp_path / "scores").take_batch(20)
    assert len(scores["y"]) == 10
    np.testing.assert_array_equal(scores["y"], -scores["pixels"], strict=True)
