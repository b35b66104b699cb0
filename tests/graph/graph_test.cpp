// The builder's errors, the printer, the verifier, and what is known while a graph is built.
#include <gmock/gmock.h>

#include "graph/builder.hpp"
#include "graph/known_values.hpp"
#include "graph/print.hpp"
#include "graph/verify.hpp"
#include "tests/harness/errors.hpp"

namespace ferrule {
namespace {

using enum DType;
using testing::HasSubstr;

class Graphs : public testing::Test {
 protected:
  Value input(const Shape& shape, DType dtype = F32) {
    return graph.add_input("x", {dtype, shape});
  }

  /// What the verifier says of a node whose operands are all one f32[2, 3].
  static std::string complaint(const Primitive& primitive, int operands, const TensorType& type) {
    Graph graph;
    graph.add(primitive, std::vector(operands, graph.add_input("x", {F32, {2, 3}})), type);
    try {
      verify(graph);
    } catch (const InternalError& error) {
      return error.what();
    }
    return "";
  }

  std::string symbolic(Value value) {
    const auto elements = known.symbolic(value);
    return elements ? to_string(*elements) : "unknown";
  }

  Graph graph;
  KnownValues known{graph};
  Sym n = Sym::size("n");
};

TEST_F(Graphs, ErrorsNameTheShapesAndTypes) {
  const Value x = input({n, 3});
  EXPECT_REFUSED(x + input({4}), "the shapes [n, 3] and [4] cannot be broadcast");
  EXPECT_REFUSED(x + input({3}, I32), "float32 and int32");
  EXPECT_REFUSED(broadcast_to(x, {n, 2}), "cannot be broadcast to [n, 2]");
  EXPECT_REFUSED(reshape(x, {n + 1, 3}), "[n, 3] cannot be reshaped to [n + 1, 3]");
  EXPECT_REFUSED(transpose(x, {0, 0}), "[0, 0] is not an order");
  EXPECT_REFUSED(concat({x, input({n, 2})}, 0), "cannot be joined along axis 0");
  EXPECT_REFUSED(concat({x, input({3})}, 1), "cannot be joined along axis 1");
  EXPECT_REFUSED(take(x, x, 0), "must be integers");
  EXPECT_REFUSED(take(input({0}), input({1}, I64), 0), "no element can be taken");
  EXPECT_REFUSED(reduce(Op::Add, x, {2}, true), "there is no axis 2");
  EXPECT_REFUSED(reduce(Op::Add, x, {1, 1}, true), "listed twice");
  EXPECT_REFUSED(matmul(x, input({2, n})), "[n, 3] and [2, n] cannot be multiplied");
  EXPECT_REFUSED(convolve(input({1, 3, 8}), input({2, 4, 1}), {{8}}),
                 "the input has 3 channels but the weights expect 4");
  EXPECT_REFUSED(convolve(input({1, 4, 8}), input({3, 2, 1}), {{8}}, 2),
                 "3 filters cannot be split");
  EXPECT_REFUSED(pad(input({2}), {-3}, {0}, Scalar()), "negative");
  EXPECT_REFUSED(input({1 << 20, 1 << 20}), "over the limit");
}

TEST_F(Graphs, ViewsThatChangeNothingAddNoNode) {
  const Value x = input({n, 3});
  EXPECT_EQ(transpose(x, {0, 1}), x);
  EXPECT_EQ(slice(x, 0, 0, n), x);
  EXPECT_EQ(pad(x, {0, 0}, {0, 0}, Scalar()), x);
}

TEST_F(Graphs, ReshapesAreRecognised) {
  const Value x = input({n, 1, 6});
  EXPECT_TRUE(is_reshape(graph, reshape(x, {n * 2, 3}).id()));
  EXPECT_TRUE(is_reshape(graph, transpose(x, {1, 0, 2}).id()));
  EXPECT_FALSE(is_reshape(graph, transpose(x, {2, 1, 0}).id()));
  EXPECT_FALSE(is_reshape(graph, slice(x, 2, 0, 3).id()));
}

TEST_F(Graphs, UsersAreLiveAndListedOnce) {
  const Value x = input({2});
  exp(x);
  graph.add_output("y", x * x);
  EXPECT_EQ(live_nodes(graph), (std::vector{true, false, true}));
  EXPECT_EQ(users_of(graph)[0], std::vector{2});
}

TEST_F(Graphs, EveryPrimitivePrints) {
  Value x = maximum(input({n, 4}), 0);
  x = pad(x, {0, 1}, {0, 0}, Scalar::real(F32, 2));
  x = pool(Op::Max, x, {{2, 3, 2}});
  x = matmul(concat({x, x}, 0), constant(graph, Array::of<float>({2}, {1, 0.5})));
  graph.set_sources({"a\nb"});
  graph.add_output("y", take(x, input({3}, I64), 0));
  verify(graph);
  EXPECT_THAT(
      to_string(graph),
      testing::AllOf(
          HasSubstr(
              "%0: f32[n, 4] = input \"x\"\n%1: f32[] = map 0\n%2: f32[n, 4] = map max(%0, 0)\n"),
          HasSubstr("%3: f32[n, 5] = view (%2[i0, i1 - 1] if i1 - 1 >= 0) else 2\n"),
          HasSubstr("%4: f32[n, 2] = reduce max[i2 < 3] %3[i0, i1 * 2 + i2]\n"),
          HasSubstr(": f32[n * 2, 2] = concat %4, %4 along 0\n"),
          HasSubstr(": f32[2] = constant {1, 0.5}\n"),
          HasSubstr("%7: f32[n * 2] = contract [i1 < 2] %"),
          HasSubstr("%9: f32[3] = gather %7[%8]  # \"a\\nb\"\noutput \"y\" = %9\n")));
}

TEST_F(Graphs, TheVerifierNamesTheBrokenRule) {
  const TensorType same{F32, {2, 3}};
  const Indices axes = axes_of(same.shape);
  const Map copy{Expr::operand(0, F32)};
  EXPECT_EQ(complaint(copy, 1, same), "");
  EXPECT_THAT(complaint(copy, 0, same), HasSubstr("reads its own operands"));
  EXPECT_THAT(complaint(copy, 1, {F32, {3, 2}}), HasSubstr("operands have its shape"));
  EXPECT_THAT(complaint(copy, 1, {I32, {2, 3}}), HasSubstr("its body's type"));
  EXPECT_THAT(complaint(Map{{F32, expr::Read{}}}, 0, same), HasSubstr("not yet lowered"));
  EXPECT_THAT(complaint(Constant{{F32, {6}}}, 0, same), HasSubstr("its value's type"));
  EXPECT_THAT(complaint(View{{axes}}, 2, same), HasSubstr("number of operands"));
  EXPECT_THAT(complaint(View{{axes}}, 1, {F32, {2, 4}}), HasSubstr("own domain"));
  EXPECT_THAT(complaint(View{{{axes[0]}}}, 1, same), HasSubstr("an index for each axis"));
  EXPECT_THAT(complaint(View{{{axes[0], axes[1] + 3}}}, 1, same), HasSubstr("in range"));
  EXPECT_THAT(complaint(Concat{0}, 2, same), HasSubstr("as long as its parts"));
  EXPECT_THAT(complaint(Concat{0}, 2, {F32, {4, 4}}), HasSubstr("agree on the other axes"));
  EXPECT_THAT(complaint(Reduce{Op::Sub, {}, {axes}}, 1, same), HasSubstr("associative"));
  EXPECT_THAT(complaint(Gather{{axes[0], std::nullopt}}, 2, same), HasSubstr("are integers"));
}

TEST_F(Graphs, ConstantsAreKnownAndInputsAreNot) {
  const Value scales = constant(graph, Array::of<float>({2}, {1, 2}));
  EXPECT_EQ(known.constant(scales * 2), Array::of<float>({2}, {2, 4}));
  EXPECT_EQ(known.constant(scales * input({2})), std::nullopt);
  EXPECT_EQ(known.constant(iota(graph, {1 << 30}, 0)), std::nullopt);
  EXPECT_EQ(symbolic(input({2}, I64)), "unknown");
}

TEST_F(Graphs, ShapeArithmeticStaysSymbolic) {
  const Value shape = sizes(graph, {n, 3, 8});
  const Value picked = take(shape, sizes(graph, {-1, 0}), 0);
  EXPECT_EQ(symbolic(concat({picked / 2, sizes(graph, {-1})}, 0)), "[4, n / 2, -1]");
  EXPECT_EQ(symbolic(reduce(Op::Mul, shape, {0}, false)), "[n * 24]");
  EXPECT_EQ(symbolic(where(equal(shape, -1), 1, shape)), "[n, 3, 8]");
  EXPECT_EQ(symbolic(less(shape, 4)), "[min(max(4 - n, 0), 1), 1, 0]");
  EXPECT_EQ(known.constant(shape), std::nullopt);
  EXPECT_EQ(known.constant(slice(shape, 0, 1, 2)), Array::of<int64_t>({2}, {3, 8}));
}

TEST_F(Graphs, ExtremesOfSizesAreKnown) {
  const Value shape = sizes(graph, {n, 3});
  EXPECT_EQ(symbolic(reduce(Op::Max, shape, {0}, false)), to_string(Shape{max(n, 3)}));
  EXPECT_EQ(symbolic(reduce(Op::Min, shape, {0}, false)), to_string(Shape{min(n, 3)}));
}

TEST_F(Graphs, LongChainsNeedNoDeepStack) {
  Value x = sizes(graph, {n});
  for (int i = 0; i < 20'000; ++i) x = x + 1;
  EXPECT_EQ(symbolic(x), "[n + 20000]");
}

}  // namespace
}  // namespace ferrule
