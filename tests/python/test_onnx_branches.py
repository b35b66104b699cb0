"""If: conditions that are known or open, branches that differ, and branches that cannot run."""

import numpy as np
import pytest
from onnx import helper
from onnx_models import (
    assert_agrees,
    assert_same,
    declare,
    f32,
    floats,
    i64,
    model_of,
    parse,
    refusal,
    run_failure,
)

import ferrule

YES, NO = np.array(True), np.array(False)


def either(then, otherwise, inputs="float[n] x", after="y = Identity(z)"):
    """Each branch defines `t`, which becomes `z`."""
    return parse(f"""g (bool c, {inputs}) => (y) <int64[1] zero = {{0}}, int64[1] five = {{5}}> {{
        [choice] z = If(c) <then_branch = a () => (t) {{ {then} }},
                            else_branch = b () => (t) {{ {otherwise} }}>
        {after}
    }}""")


def test_branches_see_outer_names_and_their_own_initializers():
    model = parse("""g (bool c, bool[1] d, float[n, 3] x) => (y, k) <float[3] w = {1, 2, 3}> {
        e = Exp(x)
        y, k = If(c) <
            then_branch = a () => (t, u) <float[3] v = {4, 5, 6}> {
                s = Mul(e, v)
                t = If(d) <then_branch = aa () => (p) { p = Add(s, w) },
                           else_branch = ab () => (q) { q = Sub(x, v) }>
                u = Identity(w)
            },
            else_branch = b () => (t, u) <float[3] v = {7, 8, 9}> {
                t = Identity(x)
                u = Identity(v)
            }>
    }""")
    runs = [(c, d[None], floats(n, 3)) for c in (YES, NO) for d in (YES, NO) for n in (0, 5)]
    assert_agrees(model, *runs)


def test_a_node_may_come_before_what_its_branches_read():
    model = either("t = Neg(late)", "t = Identity(x)", after="late = Abs(x) y = Identity(z)")
    assert_same(ferrule.compile(model).run([YES, f32([-1, 2])]), [f32([-1, -2])])


def test_results_that_differ_in_extent():
    model = either("t = Concat<axis = 0>(x, x)", "t = Slice(x, zero, five)", after="y = Softmax(z)")
    assert_agrees(model, *((c, floats(n)) for c in (YES, NO) for n in (1, 9)))


def test_results_that_differ_in_rank():
    then, otherwise = "t = Unsqueeze(x, zero)", "t = Neg(x)"
    for after in ("y = Identity(z)", "s = Shape(z) e = Expand(z, s) y = Softmax<axis = 0>(e)"):
        assert_agrees(either(then, otherwise, after=after), (YES, floats(4)), (NO, floats(3)))


SQUEEZE = """<domain: "local", opset_import: ["" : 19]> squeeze (x) => (y) {
    last = Constant<value_ints = [-1]>()
    one = Constant<value_ints = [1]>()
    extent = Shape<start = -1>(x)
    is_one = Equal(extent, one)
    y = If(is_one) <then_branch = a () => (t) { t = Squeeze(x, last) },
                    else_branch = b () => (t) { t = Identity(x) }>
}"""


def test_ranks_that_differ_leave_functions_and_branches():
    model = parse(
        """g (bool c, float[m, n] x) => (y) {
            z = If(c) <then_branch = a () => (t) { t = local.squeeze(x) },
                       else_branch = b () => (t) { t = Neg(x) }>
            s = local.squeeze(z)
            y = Exp(s)
        }"""
        + SQUEEZE
    )
    compiled = ferrule.compile(model)
    for c, shape, result in [
        (YES, (1, 1), ()),
        (YES, (3, 1), (3,)),
        (NO, (1, 1), (1,)),
        (YES, (2, 3), (2, 3)),
    ]:
        x = floats(*shape)
        np.testing.assert_allclose(
            compiled.run([c, x])[0], np.exp(x if c else -x).reshape(result), 1e-5, strict=True
        )


def test_one_condition_forks_once():
    calls = " ".join(f"s{i} = local.squeeze(x) a{i + 1} = Add(a{i}, s{i})" for i in range(40))
    model = parse(f"g (float[2, n] x) => (a40) {{ a0 = local.squeeze(x) {calls} }} {SQUEEZE}")
    compiled = ferrule.compile(model)
    assert_same(compiled.run([f32([[1], [2]])]), [f32([41, 82])])
    assert_same(compiled.run([f32([[1, 0], [2, 0]])]), [f32([[41, 0], [82, 0]])])


def test_squeezing_free_sizes():
    model = parse("g (float[a, 1, b, c, d] x) => (y) { s = Squeeze(x) y = Softmax<axis = 0>(s) }")
    shapes = [(2, 1, 3, 4, 5), (1, 1, 3, 4, 5), (2, 1, 1, 1, 5), (1, 1, 1, 1, 2)]
    compiled = assert_agrees(model, *([floats(*shape)] for shape in shapes))
    assert "axis 4 of the shape" in run_failure(compiled, [floats(2, 1, 3, 4, 1)])


def test_the_limit_on_forks():
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(30))
    calls = " ".join(f"y{i} = local.squeeze(x{i})" for i in range(30))
    message = refusal(parse(f"g ({inputs}) => (y0) {{ {calls} }} {SQUEEZE}"))
    assert "known only at run time, and the limit on such nodes is 100" in message


def test_a_known_condition_keeps_a_model_static():
    model = parse("g (float[m, n] x) => (y) { z = local.squeeze(x) y = Neg(z) }" + SQUEEZE)
    x = floats(3, 1)
    assert_same(
        ferrule.compile(model, shapes={"x": x.shape}, executor="graph").run([x]), [-x[:, 0]]
    )
    model = either("t = Neg(x)", "t = Abs(x)", "float[1] x")
    compiled = ferrule.compile(model, constants={"c": YES}, executor="graph")
    assert_same(compiled.run([f32([2])]), [f32([-2])])
    assert "'choice'" in refusal(model, executor="graph")


def test_what_is_known_outside_a_branch_is_known_inside():
    model = parse("""g (bool c, float[n, 6] x) => (y) {
        axes = Constant<value_ints = [1]>()
        shape = Shape(x)
        y = If(c) <then_branch = a () => (t) { t = ReduceSum(x, axes) },
                   else_branch = b () => (t) { e = Exp(x) t = Reshape(e, shape) }>
    }""")
    assert_agrees(model, (YES, floats(2, 6)), (NO, floats(3, 6)))


def test_attributes_of_a_function_reach_its_branches():
    model = parse("""g (bool c, float[n] x) => (y) { y = local.f<slope = 0.25>(c, x) }
        <domain: "local", opset_import: ["" : 19]> f <slope> (c, x) => (y) {
            y = If(c) <then_branch = a () => (t) { t = LeakyRelu<alpha: float = @slope>(x) },
                       else_branch = b () => (t) { t = Identity(x) }>
        }""")
    assert_same(ferrule.compile(model).run([YES, f32([-4, 4])]), [f32([-1, 4])])


@pytest.mark.parametrize("after", ["y = Identity(z)", "y = Neg(z)"])
def test_a_branch_that_cannot_run_fails_only_when_taken(after):
    compiled = ferrule.compile(
        either("[bad] t = Reshape(x, five)", "t = Abs(x)", "float[4] x", after)
    )
    message = run_failure(compiled, [YES, floats(4)])
    assert "node 'choice': its condition is true, and that branch cannot run" in message
    assert "node 'bad' (Reshape): a tensor of shape [4] cannot be reshaped to [5]" in message
    sign = -1 if "Neg" in after else 1
    assert_same(compiled.run([NO, f32([1, -2, 3, -4])]), [sign * f32([1, 2, 3, 4])])


def test_a_rank_that_what_follows_cannot_take():
    model = parse(
        "g (float[m, 4, n] x) => (y) { z = local.squeeze(x) y = Transpose<perm = [1, 0]>(z) }"
        + SQUEEZE
    )
    compiled = ferrule.compile(model)
    assert "that branch cannot run" in run_failure(compiled, [floats(3, 4, 2)])
    assert_same(compiled.run([floats(3, 4, 1)]), [floats(3, 4, 1)[..., 0].T])


def test_checks_stay_in_their_branch():
    model = either("t = Reshape(x, five)", "t = Gather(x, i)", "float[n] x, int64[1] i")
    compiled = assert_agrees(model, (NO, floats(3), i64([-1])), (YES, floats(5), i64([99])))
    assert "cannot be reshaped" in run_failure(compiled, [YES, floats(3), i64([0])])
    assert "out of range" in run_failure(compiled, [NO, floats(3), i64([3])])


@pytest.mark.parametrize(
    ("then", "otherwise", "words"),
    [
        ("t = Neg(ghost)", "t = Neg(x)", "node 'Neg:t' (Neg): nothing defines the tensor 'ghost'"),
        ("t = Neg<colour = 1>(x)", "t = Neg(x)", "the attribute 'colour' is not supported"),
        ("t = Cast<to = 8>(x)", "t = Neg(x)", "string is not supported"),
        ("t = Neg(x)", "t = Cast<to = 7>(x)", "cannot be both f32[4] and i64[4]"),
        ("t = Neg(x)", "t = SequenceConstruct(x)", "cannot be both f32[4] and sequence f32[4]"),
        ("t = Reshape(x, five)", "t = Squeeze(x, five)", "cannot be reshaped to [5]"),
        ("t = Neg(y)", "t = Neg(x)", "the graph has a cycle"),
        (
            "t = local.A(x)",
            "t = local.B(x)",
            "unsupported operators: A (domain local, node 'A:t'), B",
        ),
    ],
)
def test_bad_branches(then, otherwise, words):
    assert words in refusal(either(then, otherwise, "float[4] x"))


def test_bad_conditions_and_outputs():
    model = either("t = Neg(x)", "t = Abs(x)")
    model.graph.input[0].CopyFrom(declare("c", [2], bool))
    assert "'c' must be a scalar, but has shape [2]" in refusal(model)
    model.graph.input[0].CopyFrom(declare("c", []))
    assert "'c' must hold bools, not float32" in refusal(model)
    model.graph.input[0].CopyFrom(declare("c", [], bool))
    model.graph.node[0].output.append("more")
    assert "it has 2 outputs, but a branch has 1" in refusal(model)


def nest(depth):
    """Protobuf's Python parser stops far sooner, so the graphs are filled in place."""
    model = model_of([], {"c": YES, "x": [1]})
    graph = model.graph
    for _ in range(depth):
        plain = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "b", [], graph.output)
        node = graph.node.add()
        node.CopyFrom(helper.make_node("If", ["c"], ["y"], else_branch=plain))
        graph = node.attribute.add(name="then_branch", type=node.attribute[0].type).g
        graph.output.add(name="y")
    graph.node.append(helper.make_node("Abs", ["x"], ["y"]))
    return model.SerializeToString()


def test_the_limit_on_nesting():
    assert_same(ferrule.compile(nest(100)).run([YES, f32([2])]), [f32([2])])
    assert "nest more than 100 deep" in refusal(nest(101))
