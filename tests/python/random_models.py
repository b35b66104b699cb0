"""Seeded small ONNX models that are valid, and what ONNX's reference evaluator makes of them.

A recipe proposes a node. It joins the model if ONNX's type and shape inference accept it and agree
with the evaluator. Each tensor knows whether it is exact. One that was rounded goes only to smooth
operators, and its tolerance is how far it moves when every rounding is disturbed.

    python tests/python/random_models.py FIRST COUNT
"""

import contextlib
import copy
import dataclasses
import itertools
import math
import random
import sys
import warnings

import ml_dtypes
import numpy as np
import onnx
import recipes_arithmetic  # noqa: F401
import recipes_layout  # noqa: F401
import recipes_products  # noqa: F401
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import declare, documented_operators, onnx_runtime
from random_recipes import RECIPES, Exactness, Unsuitable, is_float

import ferrule.backend

OPERATORS = sorted(RECIPES.keys() & documented_operators())
OPSETS = [11, 13, 15, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 9, 10, 12, 14]
MAX_ELEMENTS = 20_000

# Runs of operators that the compiler treats as more than their parts.
MOTIFS = [
    "DequantizeLinear Conv Relu QuantizeLinear DequantizeLinear Conv Add QuantizeLinear",
    "DequantizeLinear MatMul Add QuantizeLinear DequantizeLinear Gemm",
    "DequantizeLinear Conv QuantizeLinear DequantizeLinear MaxPool QuantizeLinear",
    "QLinearConv QLinearConv QLinearMatMul",
    "Pad Conv BatchNormalization Clip Conv Mul Add AveragePool",
    "MatMul Mul Add Softmax MatMul Transpose Reshape",
    "Concat Transpose Slice Reshape Pad Expand ReduceSum",
    "ReduceMean Sub Mul ReduceMax Add LayerNormalization",
]


@dataclasses.dataclass
class Tensor:
    name: str
    value: np.ndarray
    is_exact: bool = True

    def __getattr__(self, name):
        return getattr(self.value, name)


def type_name(dtype):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"


TYPES = {
    type_name(dtype): np.dtype(dtype)
    for dtype in map(helper.tensor_dtype_to_np_dtype, helper.get_all_tensor_dtypes())
    if np.dtype(dtype).kind not in "OcU"
}


def reference(model, feeds):
    try:
        return ReferenceEvaluator(model).run(None, feeds)
    except Exception:  # It lacks some cases, such as pads that crop.
        return onnx_runtime(model, feeds)


def second_opinion(model, feeds):
    try:
        return onnx_runtime(model, feeds)
    except Exception:  # It lacks the type or the case.
        return reference(model, feeds)


def evaluate(node, opset, operands, widens, oracle=reference):
    """With `widens`, floats of 16 bits are computed in float32 and rounded once."""
    if node.op_type in ("QLinearConv", "QLinearMatMul"):
        return [quantised_product(node, opset, *operands)]
    narrow = [x.dtype for x in operands if widens and is_float(x.dtype) and x.itemsize == 2]
    feeds = {
        name: x.astype(np.float32) if x.dtype in narrow else x.copy()
        for name, x in zip(filter(None, node.input), operands, strict=True)
    }
    inputs = [declare(name, x.shape, x.dtype) for name, x in feeds.items()]
    outputs = list(map(helper.make_empty_tensor_value_info, node.output))
    graph = helper.make_graph([node], "node", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=13)
    results = list(map(np.asarray, oracle(model, feeds)))
    if narrow and operands[0].dtype in narrow and results[0].dtype == np.float32:
        results[0] = results[0].astype(operands[0].dtype)
    return results


def quantised_product(node, opset, x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias=0):
    """By its definition. The evaluator's wraps, and rounds after it adds the zero point."""
    product = helper.make_node(node.op_type.removeprefix("QLinear"), ["x", "w"], ["y"])
    product.attribute.extend(node.attribute)

    def per_filter(values):
        """Lined up with the axis of `w` that has the filters."""
        return np.reshape(values, [-1] + [1] * (w.ndim - 1) * (product.op_type == "Conv"))

    factors = x.astype(np.float64) - x_zero, w.astype(np.float64) - per_filter(w_zero)
    (sums,) = evaluate(product, opset, factors, False)
    of_bias, of_scale = (per_filter(each) for each in (bias, w_scale))
    if product.op_type == "Conv":
        of_bias, of_scale = of_bias[..., 0], of_scale[..., 0]
    steps = np.rint((sums + of_bias) * of_scale * x_scale / scale) + zero
    return np.clip(steps, np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max).astype(zero.dtype)


def finite(x):
    x = x.astype(np.float64)
    return np.where(np.isfinite(x), x, 0)


def is_short(x):
    """Whether sums and products of such numbers are exact in any order."""
    return not is_float(x.dtype) or bool(np.all((finite(x) % 2**-6 == 0) & (abs(finite(x)) <= 64)))


class RandomModel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice(OPSETS)
        self.has_specials = self.one_in(3)
        self.input_share = self.random.choice([0, 0.4, 0.7, 0.7, 1])
        self.leaves, self.pool, self.steps = {}, [], []
        self.count, self.schema = 0, None
        self.emptiness = self.random.choice([4, 40, 40, 40])
        self.is_large = self.one_in(5)
        self.options = {
            "target": self.random.choice(["native"] * 3 + ["x86-64-v2"]),
            "executor": "vm" if self.one_in(8) else "auto",
            "winograd": self.one_in(2),
        }
        self.ranks = range(7)
        if self.one_in(4):
            self.ranks = [self.random.choice([2, 3, 4, 4, 4])]
            for operator in self.random.choice(MOTIFS).split():
                if operator in OPERATORS and not self.one_in(6):
                    self.try_to_add(operator)
            self.ranks = range(7)
        length = self.random.choice([1, 2, 3, 5, 8, 12])
        while len(self.steps) < length:
            self.try_to_add(self.random.choice(OPERATORS))

        results = [y for _, _, outputs in self.steps for y in outputs]
        used = {name for node, _, _ in self.steps for name in node.input}
        self.outputs = [y for y in results if y.name not in used or self.one_in(5)]
        leaves = [x for name, x in self.leaves.items() if name in used]
        self.outputs += [x for x in leaves if self.one_in(20)]
        self.inputs = {x.name: x.value for x in leaves if self.random.random() < self.input_share}
        self.model = self.assemble(leaves)

    # What recipes use.

    def one_in(self, count):
        return self.random.randrange(count) == 0

    def extent(self, least=0):
        if least == 0 and self.one_in(self.emptiness):
            return 0
        if self.is_large and self.one_in(2):
            return self.random.choice([8, 12, 16, 24, 31, 32, 48, 65, 130])
        return max(least, self.random.choice([1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 17, 33]))

    def shape(self, rank, least=0):
        while True:
            shape = tuple(self.extent(least) for _ in range(rank))
            if math.prod(shape) <= MAX_ELEMENTS / 4:
                return shape

    def types(self, position=0, outputs=False):
        """What the operator allows for one of its operands or results."""
        formals = self.schema.outputs if outputs else self.schema.inputs
        names = formals[min(position, len(formals) - 1)].types
        return [dtype for name, dtype in TYPES.items() if name in names]

    def any_type(self, position=0, outputs=False):
        types = self.types(position, outputs)
        prefers_float = np.float32 in types and self.one_in(3)
        return np.dtype(np.float32) if prefers_float else self.random.choice(types)

    def leaf(self, value):
        self.count += 1
        tensor = Tensor(f"x{self.count}", np.asarray(value))
        return self.leaves.setdefault(tensor.name, tensor)

    def fresh(self, shape, dtype, low=-4, high=4, is_finite=False):
        if not is_float(dtype):
            values = self.numbers.integers(2 * low, 2 * high, shape, endpoint=True)
            values = np.asarray(values % 2 if dtype.kind == "b" else values).astype(dtype)
            if (
                self.has_specials
                and dtype.kind in "iu"
                and values.size > 0
                and (low, high) == (-4, 4)
            ):
                for end in (np.iinfo(dtype).min, np.iinfo(dtype).max):
                    values.flat[self.random.randrange(values.size)] = end
            return self.leaf(values)
        values = np.asarray(self.numbers.integers(4 * low, 4 * high, shape, endpoint=True) / 4)
        if self.has_specials and not is_finite and values.size > 0:
            for _ in range(self.random.randint(0, 3)):
                special = self.random.choice([np.nan, np.inf, -np.inf, -0.0])
                values.flat[self.random.randrange(values.size)] = special
        return self.leaf(values.astype(dtype))

    def suits(self, x):
        return x.is_exact or RECIPES[self.schema.name].exactness.is_smooth

    def tensor(self, ranks=range(5), least=0, where=lambda x: True):
        """The first operand: an earlier tensor if one will do, and usually the latest."""
        types = self.types()
        for x in reversed(self.pool):
            fits = x.ndim in ranks and min(x.shape, default=least) >= least and x.dtype in types
            if fits and self.suits(x) and where(x) and not self.one_in(8):
                return x
        rank = self.random.choice([rank for rank in ranks if rank in self.ranks] or ranks)
        x = self.fresh(self.shape(rank, least), self.any_type())
        if not where(x):
            raise Unsuitable
        self.pool.insert(0, x)
        return x

    def partner(self, shape, dtype, **limits):
        for x in [] if limits else self.pool:
            if (x.shape, x.dtype) == (tuple(shape), dtype) and self.suits(x) and self.one_in(2):
                return x
        return self.fresh(tuple(shape), np.dtype(dtype), **limits)

    def axis(self, rank):
        return self.random.randrange(-rank if self.opset >= 11 else 0, rank)

    def axes(self, rank, least=1):
        chosen = self.random.sample(range(rank), self.random.randint(least, rank))
        return [axis - rank if self.opset >= 11 and self.one_in(2) else axis for axis in chosen]

    def indices(self, shape, extent, position=1):
        values = self.numbers.integers(-extent if self.opset >= 11 else 0, max(extent, 1), shape)
        return self.leaf(np.asarray(values).astype(self.any_type(position)))

    def node(self, *operands, outputs=1, **settings):
        """A setting is an attribute or an operand, as the opset has it. It may lack it too."""
        operands, attributes = list(operands), {}
        formals = [formal.name for formal in self.schema.inputs]
        for name, value in settings.items():
            if value is not None and name in self.schema.attributes:
                attributes[name] = value
            elif value is not None and name in formals:
                operands += [None] * (formals.index(name) + 1 - len(operands))
                is_ready = isinstance(value, Tensor)
                operands[formals.index(name)] = value if is_ready else self.leaf(np.int64(value))
        while operands and operands[-1] is None:
            operands.pop()
        names = [f"y{len(self.steps)}_{i}" for i in range(outputs)]
        node = helper.make_node(self.schema.name, [x.name if x else "" for x in operands], names)
        for name, value in attributes.items():
            kind = self.schema.attributes[name].type.value
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        return node, [x for x in operands if x]

    # Building.

    def try_to_add(self, operator):
        with contextlib.suppress(Unsuitable):
            self.pool += self.add(operator, RECIPES[operator].propose)

    def add(self, operator, propose):
        """The results of a new node. A recipe may call this for one that feeds its own."""
        if not onnx.defs.has(operator, self.opset):
            raise Unsuitable
        recipe, outer = RECIPES[operator], self.schema
        self.schema = onnx.defs.get_schema(operator, self.opset)
        try:
            if self.schema.deprecated:
                raise Unsuitable
            node, operands = propose(self)
            values = self.results_of(node, operands, recipe.exactness.computes)
        finally:
            self.schema = outer
        is_exact = all(x.is_exact for x in operands) and recipe.exactness is not Exactness.ROUNDS
        if recipe.exactness in (Exactness.SUMS, Exactness.SHARP):
            is_exact &= all(is_short(x) for x in operands) and recipe.exactness is Exactness.SUMS
            is_exact &= abs(finite(values[0])).max(initial=0) < 1024
            is_exact &= not (operator == "Conv" and self.options["winograd"])
        outputs = [
            Tensor(name, value, is_exact or not is_float(value.dtype))
            for name, value in zip(node.output, values, strict=True)
        ]
        self.steps.append((node, operands, outputs))
        return outputs

    def results_of(self, node, operands, widens):
        types = {x.name: declare(x.name, x.shape, x.dtype).type for x in operands}
        data = {x.name: numpy_helper.from_array(x.value) for x in operands}
        opsets = [helper.make_opsetid("", self.opset)]
        try:
            inferred = onnx.shape_inference.infer_node_outputs(
                self.schema, node, types, data, opset_imports=opsets
            )
            values = evaluate(node, self.opset, [x.value for x in operands], widens)
        except Exception as error:  # The node is invalid, or the evaluator lacks the case.
            raise Unsuitable from error
        if len(values) != len(node.output):
            raise Unsuitable
        for name, value in zip(node.output, values, strict=True):
            stated = inferred.get(name, onnx.TypeProto()).tensor_type
            shape = [d.dim_value if d.HasField("dim_value") else None for d in stated.shape.dim]
            agrees = not stated.HasField("shape") or (
                len(shape) == value.ndim
                and all(a in (None, b) for a, b in zip(shape, value.shape, strict=True))
            )
            is_typed = stated.elem_type == helper.np_dtype_to_tensor_dtype(value.dtype)
            is_tame = value.size <= MAX_ELEMENTS and abs(finite(value)).max(initial=0) < 1e30
            if not (agrees and is_typed and is_tame and value.ndim <= 6):
                raise Unsuitable
        return values

    def assemble(self, leaves):
        frees = self.one_in(3)
        sizes = itertools.count()
        # Equal extents may share a name, or each may have its own.
        name_of = self.random.choice([lambda n: f"n{n}", lambda n: f"m{next(sizes)}"])
        inputs = [
            declare(
                name,
                [name_of(n) if frees and x.ndim > 1 and self.one_in(2) else n for n in x.shape],
                x.dtype,
            )
            for name, x in self.inputs.items()
        ]
        weights = [numpy_helper.from_array(x.value, x.name) for x in leaves]
        weights = [weight for weight in weights if weight.name not in self.inputs]
        outputs = [declare(y.name, None, y.dtype) for y in self.outputs]
        nodes = [node for node, _, _ in self.steps]
        if self.opset >= 21 and self.one_in(3):
            nodes = self.in_a_branch(nodes, inputs)
        graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=13)

    def in_a_branch(self, nodes, inputs):
        """An If on a new input. Its other branch gives tensors of other extents."""
        results = [y for y in self.outputs if y.name not in self.leaves]
        if any(y.dtype.itemsize == 1 and y.dtype.kind not in "biu" for y in results):
            return nodes
        inner = {name: f"inner_{name}" for node in nodes for name in node.output}
        renamed = [copy.deepcopy(node) for node in nodes]
        for names in (names for node in renamed for names in (node.input, node.output)):
            names[:] = [inner.get(name, name) for name in names]
        others = [
            helper.make_node(
                "Constant", [], [inner[y.name]], value=numpy_helper.from_array(other.value)
            )
            for y in results
            for other in [self.fresh([self.random.choice([n, n, 2]) for n in y.shape], y.dtype)]
        ]
        outputs = [declare(inner[y.name], None, y.dtype) for y in results]
        branches = {
            "then_branch": helper.make_graph(renamed, "then", [], outputs),
            "else_branch": helper.make_graph(others, "else", [], outputs),
        }
        self.inputs["taken"] = np.array(True)
        inputs.append(declare("taken", [], bool))
        return [helper.make_node("If", ["taken"], [y.name for y in results], **branches)]

    # Checking.

    def disturbed(self, direction):
        """The outputs, where each result that is not exact has moved by some roundings."""
        values = {name: x.value for name, x in self.leaves.items()}
        for node, operands, outputs in self.steps:
            arrays = [values[x.name] for x in operands]
            exactness = RECIPES[node.op_type].exactness
            results = [y.value for y in outputs]
            if not all(x.is_exact for x in operands):
                results = evaluate(node, self.opset, arrays, exactness.computes)
            reach = max((abs(finite(x)).max(initial=0) for x in arrays), default=0)
            for y, value in zip(outputs, results, strict=True):
                if not y.is_exact and exactness is not Exactness.MOVES:
                    # Attributes are float32, and the evaluator computes some things in it.
                    size = abs(finite(value))
                    error = 2.0**-20 * (size + size.max(initial=0) + min(reach, 1e4) + 0.1)
                    error = error + float(ml_dtypes.finfo(y.dtype).eps) * size
                    sign = direction or self.numbers.choice([-1, 1], value.shape)
                    error = error * self.numbers.uniform(1, 2, value.shape)  # So none cancel.
                    value = np.asarray(value.astype(np.float64) + error * sign).astype(y.dtype)
                values[y.name] = value
        return [values[y.name] for y in self.outputs]

    def reconsidered(self):
        """The outputs, with ONNX Runtime in the evaluator's place for each node that it can run."""
        values = {name: x.value for name, x in self.leaves.items()}
        for node, operands, _ in self.steps:
            arrays = [values[x.name] for x in operands]
            widens = RECIPES[node.op_type].exactness.computes
            results = evaluate(node, self.opset, arrays, widens, second_opinion)
            values.update(zip(node.output, results, strict=True))
        return [values[y.name] for y in self.outputs]

    def tolerances(self):
        trials = [self.disturbed(direction) for direction in (1, -1, 0, 0)]
        return [
            2 * np.max([distance(trial[i], y.value) for trial in trials], axis=0)
            for i, y in enumerate(self.outputs)
        ]

    def difference(self, actual, expected):
        for y, ours, theirs, limit in zip(
            self.outputs, actual, expected, self.tolerances(), strict=True
        ):
            if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
                return f"{y.name} is {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
            if (wrong := np.flatnonzero(distance(ours, theirs) > limit)).size:
                at = wrong[0]
                return f"{y.name} has {ours.flat[at]} at {at}, not {theirs.flat[at]}"
        return None

    def find_fault(self, **options):
        copies = {name: x.copy() for name, x in self.inputs.items()}
        try:
            actual = ferrule.backend.run_model(
                self.model, copies, strict=False, **self.options | options
            )
        except RuntimeError as error:
            return f"it fails: {error}"
        for name, x in self.inputs.items():
            if x.tobytes() != copies[name].tobytes():
                return f"the input {name} is overwritten"
        fault = self.difference(actual, [y.value for y in self.outputs])
        # The evaluator has mistakes of its own.
        return fault and self.difference(actual, self.reconsidered()) and fault


def distance(a, b):
    if not is_float(a.dtype):
        return np.where(a == b, 0, np.inf)
    a, b = a.astype(np.float64), b.astype(np.float64)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf))


def find_fault(seed, **options):
    """What goes wrong with the model of a seed, and the model; or None."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        example = RandomModel(seed)
        fault = example.find_fault(**options)
    return (
        fault and f"seed {seed}, {example.options}: {fault}\n{onnx.printer.to_text(example.model)}"
    )


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    faults = 0
    for seed in range(first, first + count):
        print(seed, end="\r", file=sys.stderr)
        if fault := find_fault(seed):
            faults += 1
            print(fault, flush=True)
    sys.exit(f"{faults} of {count} models go wrong" if faults else 0)
