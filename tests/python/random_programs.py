"""Writes seeded random ONNX programs of nested branches, loops and sequences."""

import itertools
import random

from onnx_models import parse

CONSTANTS = """float[1, 3] w = {1, -2, 0.5}, float[3, 3] k = {0, 1, 0, 0, 0, -1, 0.5, 0, 0.5},
    int64[1] zero = {0}, int64[1] two = {2}, int64[1] last = {-1}, int64[2] rows = {-1, 3},
    int64 first = {0}, int64 back = {-1}, int64 three = {3}, float low = {0.1234}"""


class Program:
    """Every tensor is [rows, 3], with at least one row, and stays small in magnitude."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = itertools.count()
        text, names = self.block(["x", "z", "w"], 0, 5)
        outputs = [self.name() for _ in range(3)]
        text += self.give(outputs, names[-4:])
        self.model = parse(f"""g (float[n, 3] x, float[2, 3] z, int64 m) => ({", ".join(outputs)})
            <{CONSTANTS}> {{ {text} }}""")

    def name(self):
        return f"v{next(self.numbers)}"

    def give(self, outputs, names):
        return " ".join(f"{y} = Identity({self.rng.choice(names)})" for y in outputs) + " "

    def block(self, names, depth, count=None):
        names, text = list(names), ""
        for _ in range(count or self.rng.randint(0, 3)):
            kinds = [self.plain] * 2 + [self.branch, self.loop, self.loop, self.scan, self.collect]
            lines, results = self.rng.choice(kinds if depth < 2 else kinds[:1])(names, depth + 1)
            text, names = f"{text}{lines}\n", names + results
        return text, names

    def pick(self, names):
        return self.rng.choice(names[-3:] if self.rng.random() < 0.6 else names)

    def plain(self, names, depth):
        a, b, t, y = self.pick(names), self.pick(names), self.name(), self.name()
        forms = [
            f"{y} = Tanh({a})",
            f"{y} = MatMul({a}, k)",
            f"{y} = Softmax<axis = 0>({a})",
            f"{t} = ReduceMean({b}, zero) {y} = Sub({a}, {t})",
            f"{t} = Slice({b}, zero, two) {y} = Concat<axis = 0>({t}, {a})",
            f"{y} = Slice({a}, last, zero, zero, last) {t} = Concat<axis = 0>({y}, w)",
            f"{t} = Transpose({a}) {y} = Reshape({t}, rows)",
        ]
        form = self.rng.choice(forms)
        return form, [t if form.endswith(", w)") else y]

    def condition(self, names, result):
        t, u = self.name(), self.name()
        if self.rng.random() < 0.5:
            return f"{t} = ReduceMean<keepdims = 0>({self.pick(names)}) {result} = Less(low, {t}) "
        return (
            f"{t} = Shape({self.pick(names)}) {u} = Gather({t}, first) {result} = Less({u}, three) "
        )

    def branch(self, names, depth):
        c, results, arms = self.name(), [self.name(), self.name()], []
        for arm in ("then_branch", "else_branch"):
            text, inner = self.block(names, depth)
            outputs = [self.name(), self.name()]
            text += self.give(outputs, inner[-4:])
            arms.append(f"{arm} = b () => ({', '.join(outputs)}) {{ {text} }}")
        return (
            f"{self.condition(names, c)} {', '.join(results)} = If({c}) <{', '.join(arms)}>",
            results,
        )

    def loop(self, names, depth):
        i, c, d, a, b, p, q, s, y, z, stack = (self.name() for _ in range(11))
        text, inner = self.block([*names, a, b], depth)
        text += self.condition(inner, d) if self.rng.random() < 0.5 else f"{d} = Identity({c}) "
        text += self.give([p, q], inner[-4:])
        text += f"{s} = ReduceMax<keepdims = 0>({self.pick(inner)}, zero)"
        count = self.rng.choice(["m", "three"])
        return (
            f"""{y}, {z}, {stack} = Loop({count}, "", {self.pick(names)}, {self.pick(names)})
            <body = b (int64 {i}, bool {c}, float[] {a}, float[] {b}) => (bool {d}, {p}, {q}, {s})
            {{ {text} }}>""",
            [y, z, stack],
        )

    def scan(self, names, depth):
        start, a, r, u, v, p, s, y, stack = (self.name() for _ in range(9))
        text, inner = self.block([*names, a, u], depth)
        direction = self.rng.randint(0, 1)
        return (
            f"""{start} = ReduceMin({self.pick(names)}, zero)
            {y}, {stack} = Scan<num_scan_inputs = 1, scan_input_directions = [{direction}],
            body = b (float[1, 3] {a}, float[3] {r}) => (float[1, 3] {p}, float[3] {s}) {{
                {u} = Unsqueeze({r}, zero) {text} {v} = ReduceMean({self.pick(inner)}, zero)
                {p} = Tanh({v}) {s} = ReduceMin<keepdims = 0>({self.pick(inner)}, zero)
            }}>({start}, {self.pick(names)})""",
            [y, stack],
        )

    def collect(self, names, depth):
        start, i, c, d, s, t, a, done, y, z = (self.name() for _ in range(10))
        text, inner = self.block([*names, a], depth)
        return (
            f"""{start} = SequenceConstruct({self.pick(names)})
            {done} = Loop(m, "", {start}) <body = b (int64 {i}, bool {c}, seq(float[]) {s})
                => (bool {d}, {t}) {{ {d} = Identity({c})
                {a} = SequenceAt({s}, {self.rng.choice([i, "back"])}) {text}
                {t} = SequenceInsert({s}, {self.pick(inner)}{self.rng.choice(["", ", first"])}) }}>
            {y} = ConcatFromSequence<axis = 0>({done}) {z} = SequenceAt({done}, first)""",
            [y, z],
        )
