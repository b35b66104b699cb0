"""Back ends: what they are offered, and that their code runs."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from c_backend import c_backend, operators_of, packed, source_of
from onnx.helper import make_node
from onnx_models import assert_agrees, assert_close, f32, floats, model_of, onnx_runtime, parse

import ferrule
from ferrule import external
from ferrule.external import Backend, Claim, Code

X = floats(3, 4)
WEIGHTS = {"w": floats(4, 4), "b": floats(4)}


def dense(rows=3, outputs=("y",)):
    nodes = [
        make_node("MatMul", ["x", "w"], ["product"], name="matmul"),
        make_node("Add", ["product", "b"], ["sum"], name="add"),
        make_node("Relu", ["sum"], ["active"], name="relu"),
        make_node("Softmax", ["active"], ["y"], name="softmax"),
    ]
    return model_of(nodes, {"x": [rows, 4]}, outputs, WEIGHTS)


def saved(model, path, **options):
    ferrule.compile(model, **options).save(path)
    return path


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_a_pattern_is_one_named_region(executor):
    regions = []
    backend = c_backend([Claim(["MatMul", "Add", "Relu"], name="dense")], regions=regions)
    assert_agrees(dense(), [X], backends=[backend], executor=executor)
    (region,) = regions
    assert region.symbol == "ferrule_default_extern_c_0"
    assert region.claims == ("dense",)
    assert [node.name for node in region.nodes] == ["matmul", "add", "relu"]
    assert [(x.name, x.shape) for x in region.inputs] == [("x", (3, 4))]
    assert [(y.name, y.dtype) for y in region.outputs] == [("active", np.float32)]
    assert_close([x.data for x in region.constants], WEIGHTS.values(), 0, 0)
    assert not region.constants[0].data.flags.writeable


def test_a_pattern_does_not_hide_a_value_that_others_read():
    regions = []
    backend = c_backend([["MatMul", "Add", "Relu"], ["MatMul", "Add"]], regions=regions)
    assert_agrees(dense(outputs=["sum", "y"]), [X], backends=[backend])
    assert operators_of(regions) == [["MatMul", "Add"]]


def test_merging_stops_where_it_would_make_a_cycle():
    model = parse("""g (float[3, 4] x) => (float[3, 4] y) {
        a = Neg(x)  b = Relu(a)  c = Softmax(b)  d = Add(b, c)  y = Mul(d, a)
    }""")
    regions = []
    assert_agrees(model, [X], backends=[c_backend(regions=regions, merge=True)])
    assert operators_of(regions) == [["Neg", "Relu"], ["Add", "Mul"]]
    assert [y.name for y in regions[0].outputs] == ["a", "b"]


def test_a_long_chain_is_one_region():
    nodes = [make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(5000)]
    sizes = []

    def generate(region):
        sizes.append(len(region.nodes))
        return Code(packed(region.symbol, "FLOATS(1)[0] = FLOATS(0)[0];"))

    model = model_of(nodes, {"v0": [1]}, ["v5000"])
    assert_agrees(model, [f32([2])], backends=[Backend("chain", ["Neg"], generate, merge=True)])
    assert sizes == [5000]


def test_earlier_back_ends_choose_first_and_registered_ones_last():
    first, last = [], []
    external.register(c_backend(name="registered", regions=last))
    try:
        assert_agrees(dense(), [X], backends=[c_backend(["Add"], regions=first)])
    finally:
        assert external.unregister("registered")
    assert not external.unregister("registered")
    assert (operators_of(first), operators_of(last)) == ([["Add"]], [["MatMul"], ["Relu"]])


def test_dead_and_constant_nodes_are_not_offered():
    model = parse("""g (float[3, 4] x) => (float[3, 4] y) <float[4] c = {1, -2, 3, 4}> {
        dead = Tanh(x)  folded = Relu(c)  y = Add(x, folded)
    }""")
    regions = []
    assert_agrees(model, [X], backends=[c_backend(regions=regions)])
    assert operators_of(regions) == [["Add"]]
    assert regions[0].constants[0].data.tolist() == [1, 0, 3, 4]


def test_free_sizes():
    regions = []
    runs = [[floats(rows, 4)] for rows in (1, 5)]
    compiled = assert_agrees(dense("n"), *runs, backends=[c_backend(regions=regions, merge=True)])
    assert regions[0].sizes == ("n",)
    assert compiled.run([floats(0, 4)])[0].shape == (0, 4)


def test_sizes_that_are_formulas_or_come_from_data():
    model = parse("""g (float[n, 4] x, bool[m] keep) => (float[?, 4] y) {
        twice = Concat<axis = 0>(x, x)  negated = Neg(twice)
        some = Compress<axis = 0>(negated, keep)  y = Tanh(some)
    }""")
    regions = []
    keep = np.array([1, 0, 1, 1, 0, 1], bool)
    assert_agrees(model, [X, keep], [X[:1], keep[:2]], backends=[c_backend(regions=regions)])
    assert operators_of(regions) == [["Neg"], ["Tanh"]]


def test_nodes_in_branches_loops_and_functions():
    model = parse("""g (float[n, 4] x, int64 turns, bool flag) => (float[n, 4] y)
        <float[4] c = {1, 2, 3, 4}, bool yes = {1}> {
        y = Loop(turns, yes, x) <body = b (int64 i, bool go, float[n, 4] v) => (bool on, w) {
            on = Identity(go)
            w = If(flag) <then_branch = t () => (p) { q = Mul(v, c)  p = Tanh(q) },
                          else_branch = e () => (r) { r = local.Flip(v) }>
        }>
    }
    <domain: "local", opset_import: ["" : 19]> Flip (a) => (b) { b = Neg(a) }""")
    regions = []
    backend = c_backend(["Mul", "Tanh", "Neg"], regions=regions, merge=True)
    runs = [[X, np.array(turns), np.array(flag)] for turns in (0, 3) for flag in (False, True)]
    assert_agrees(model, *runs, backends=[backend])
    assert operators_of(regions) == [["Mul", "Tanh"], ["Neg"]]
    assert regions[0].constants[0].data.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("rows", [3, "n"])
def test_a_plain_function_with_repacked_weights(rows, tmp_path):
    def generate(region):
        size = ", int64_t n" if region.sizes else ""
        source = f"""
        #include <stdint.h>
        const char* count(const float* x, const double* w, float* y{size}) {{
          for (int i = 0; i < {rows} * 4; ++i) {{
            y[i] = 0;
            for (int k = 0; k < 4; ++k) y[i] += x[i / 4 * 4 + k] * w[i % 4 * 4 + k];
          }}
          return 0;
        }}"""
        transposed = region.constants[0].data.astype(np.float64).T
        return Code(source, function="count", constants={"transposed": transposed})

    backend = Backend("plain", ["MatMul"], generate, flags=["-Wall", "-Wextra", "-Werror"])
    path = saved(dense(rows), tmp_path / "m.so", backends=[backend])
    assert WEIGHTS["w"].T.astype(np.float64).tobytes() in path.read_bytes()
    assert WEIGHTS["w"].tobytes() not in path.read_bytes()
    assert_close(ferrule.load(path).run([X]), onnx_runtime(dense(), {"x": X}))


@pytest.fixture
def compile_c(execute, root, tmp_path):
    def run(source, *command):
        (tmp_path / "unit.c").write_text(source)
        execute(*command, "-c", f"-I{root}/include", tmp_path / "unit.c", "-o", tmp_path / "unit.o")
        return (tmp_path / "unit.o").read_bytes()

    return run


def test_an_object_needs_no_compiler(compile_c):
    def generate(region):
        return Code(object=compile_c(source_of(region), "cc", "-O2", "-fPIC"))

    backend = Backend("objects", ["MatMul", "Add"], generate, merge=True, compiler="absent")
    assert_agrees(dense(), [X], backends=[backend])


def test_support_code_is_shared_within_a_back_end_only():
    def backend(name, operator, start):
        support = f"int calls = {start}; int count_call(void) {{ return ++calls; }}"
        body = "int count_call(void); FLOATS(1)[0] = FLOATS(0)[0] * 100 + count_call();"
        return Backend(name, [operator], lambda r: Code(packed(r.symbol, body)), support=[support])

    model = parse("g (float[1] x) => (float[1] y) { a = Neg(x)  b = Abs(a)  y = Neg(b) }")
    compiled = ferrule.compile(
        model, backends=[backend("a.b", "Neg", 0), backend("a b", "Abs", 50)]
    )
    assert compiled.run([f32([0])])[0] == 1_51_02


def test_code_shares_the_models_threads():
    task = """
    #include <ferrule/packed.h>
    static int task(int id, TVMParallelGroupEnv* group, void* y) {
      if (id == 0) *(float*)y = group->num_task;
      return 0;
    }"""
    body = "return TVMBackendParallelLaunch(task, FLOATS(1), 0);"
    backend = Backend("tasks", ["Neg"], lambda region: Code(task + packed(region.symbol, body)))
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    assert ferrule.compile(model, backends=[backend], threads=2).run([f32([0])])[0] > 1


def test_only_code_that_uses_a_library_depends_on_it(execute, tmp_path):
    def needed(operator):
        model = parse(f"g (float[3, 4] x) => (float[3, 4] y) {{ y = {operator}(x) }}")
        return execute("readelf", "-d", saved(model, tmp_path / "m.so", backends=[backend])).stdout

    backend = c_backend()
    assert "libm.so" in needed("Tanh")
    assert "NEEDED" not in needed("Neg") + needed("Exp")


def test_a_claim_leaves_a_function_of_the_model_alone():
    model = parse("""g (float[1] x) => (float[1] y) { y = local.Flip(x) }
        <domain: "local", opset_import: ["" : 19]> Flip (a) => (b) { b = Neg(a) }""")
    compiled = ferrule.compile(model, backends=[c_backend(["local.Flip"])])
    assert compiled.run([f32([2])])[0] == -2


def test_a_cross_compiler(execute, tmp_path):
    body = 'TVMAPISetLastError("no"); return -1;'
    backend = Backend(
        "arm",
        ["Relu"],
        lambda region: Code(packed(region.symbol, body).replace("#include <math.h>", "")),
        compiler="clang-19 --target=aarch64-linux-gnu -ffreestanding",
    )
    path = saved(dense(), tmp_path / "m.so", target="aarch64", backends=[backend])
    listing = execute("readelf", "-hW", "--dyn-syms", path).stdout
    assert "AArch64" in listing
    assert "ferrule_default_extern_arm_0" in listing


def test_names_stay_text():
    odd = '"); */ \\ %s {} é\n'
    model = model_of([make_node("Neg", [odd], ["y"], name=odd)], {odd: [odd, 4]})
    assert_agrees(model, [X], backends=[c_backend(name=odd)])


def test_the_same_inputs_give_the_same_bytes_on_any_thread():
    def build(_):
        return pickle.dumps(ferrule.compile(dense(), backends=[c_backend()]))

    with ThreadPoolExecutor(3) as pool:
        (pickled,) = set(pool.map(build, range(3)))
    assert_close(pickle.loads(pickled).run([X]), onnx_runtime(dense(), {"x": X}))


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_profiles_name_the_source_nodes(executor, cli, tmp_path):
    backend = Backend(
        "c", [Claim(["MatMul", "Add"])], lambda region: Code(source_of(region), flops=108)
    )
    path = saved(dense(), tmp_path / "m.so", backends=[backend], executor=executor)
    call = json.loads(cli("profile", path, "--runs=1", "--json"))["calls"][0]
    assert (call["sources"], call["flops"]) == (["matmul", "add"], 108)
    calls = json.loads(cli("inspect", path, "--json"))["metadata"]["calls"]
    assert calls[0]["sources"] == ["matmul", "add"]
