"""A file past a limit is refused for that reason, in little memory. bench/ times the same files."""

import limits
import pytest


@pytest.mark.parametrize("name", limits.EXCESSES)
def test_a_file_past_a_limit(tmp_path, name):
    excess, path = limits.EXCESSES[name], tmp_path / "file"
    excess.write(path)
    cost = limits.cost_of(excess.verb, path, limits.MEMORY_CAP)
    path.unlink()
    assert cost.status == 1
    assert cost.message.startswith(f"error: {path}: ")
    assert excess.words in cost.message
    assert len(cost.message.removeprefix(f"error: {path}: ")) < 500


@pytest.mark.parametrize("name", limits.GROWING)
def test_the_files_that_measure_growth_are_sound(cli, tmp_path, name):
    verb, contents, _ = limits.GROWING[name]
    (tmp_path / "file").write_bytes(contents(10))
    assert cli(verb, tmp_path / "file", *(["-o", tmp_path / "out"] if verb == "compile" else []))


def test_json_that_outgrows_memory_is_an_error(tmp_path):
    (tmp_path / "file").write_bytes(b'{"nodes":[' + b"{}," * 4 * 10**6 + b"{}]}")
    cost = limits.cost_of("inspect", tmp_path / "file", 160 << 20)
    assert (cost.status, cost.message) == (1, "error: out of memory\n")
