// The builder and the evaluator together, against values that are written out here.
#include "graph/evaluate.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "graph/layers.hpp"
#include "graph/verify.hpp"

namespace ferrule {
namespace {

class Evaluate : public testing::Test {
 protected:
  Value tensor(const Extents& shape, const std::vector<float>& values) {
    return constant(graph, Array::of(shape, values));
  }
  Value indices(const std::vector<int64_t>& values) {
    return constant(graph, Array::of({std::ssize(values)}, values));
  }
  /// 1, 2, 3...
  Value counting(const Extents& shape) {
    std::vector<float> values(element_count(shape));
    std::iota(values.begin(), values.end(), 1);
    return tensor(shape, values);
  }

  /// The shape, and then the elements.
  std::string result(Value value) const {
    Graph copy = graph;
    copy.add_output("y", {copy, value.id()});
    verify(copy);
    const Array array = evaluate(copy, {}).front();
    std::string text = to_string(shape_of(array.shape()));
    for (int64_t i = 0; i < array.size(); ++i) text += " " + to_string(element(array, i));
    return text;
  }

  Graph graph;
};

TEST_F(Evaluate, MapsBroadcast) {
  EXPECT_EQ(result(counting({2, 1}) * 10 + counting({3})), "[2, 3] 11 12 13 21 22 23");
  EXPECT_EQ(result(where(less(counting({3}), 2), 7, counting({}))), "[3] 7 1 1");
  EXPECT_EQ(result(maximum(tensor({4}, {NAN, 1, NAN, -2}), 0)), "[4] nan 1 nan 0");
  EXPECT_EQ(result(iota(graph, {2, 2}, 0)), "[2, 2] 0 0 1 1");
}

TEST_F(Evaluate, Views) {
  const Value x = counting({2, 3});
  EXPECT_EQ(result(transpose(x, {1, 0})), "[3, 2] 1 4 2 5 3 6");
  EXPECT_EQ(result(reshape(transpose(x, {1, 0}), {2, 3})), "[2, 3] 1 4 2 5 3 6");
  EXPECT_EQ(result(transpose(counting({2, 1, 2}), {2, 0, 1})), "[2, 2, 1] 1 3 2 4");
  EXPECT_EQ(result(slice(x, 1, 2, 2, -2)), "[2, 2] 3 1 6 4");
  EXPECT_EQ(result(pad(x, {0, -2}, {1, 1}, Scalar::real(DType::F32, 9))), "[3, 2] 3 9 6 9 9 9");
  EXPECT_EQ(result(pad(counting({0}), {1}, {1}, Scalar::real(DType::F32, 9))), "[2] 9 9");
}

TEST_F(Evaluate, Concatenation) {
  EXPECT_EQ(result(concat({counting({2, 1}), counting({2, 0}), counting({2, 2})}, 1)),
            "[2, 3] 1 1 2 2 3 4");
}

TEST_F(Evaluate, GatherCountsNegativeIndicesFromTheEnd) {
  EXPECT_EQ(result(take(counting({5}), indices({-1, -3, 0}), 0)), "[3] 5 3 1");
  EXPECT_EQ(result(take(counting({2, 3}), indices({2, 0}), 1)), "[2, 2] 3 1 6 4");
  EXPECT_THROW(result(take(counting({5}), indices({5}), 0)), Error);
  EXPECT_THROW(result(take(counting({5}), indices({-6}), 0)), Error);
}

TEST_F(Evaluate, Reductions) {
  const Value x = counting({2, 3});
  EXPECT_EQ(result(reduce(Op::Add, x, {0}, true)), "[1, 3] 5 7 9");
  EXPECT_EQ(result(reduce(Op::Mul, x, {1}, false)), "[2] 6 120");
  EXPECT_EQ(result(reduce(Op::Min, x, {}, false)), "[2, 3] 1 2 3 4 5 6");
  EXPECT_EQ(result(mean(x, {1, 0}, false)), "[] 3.5");
  EXPECT_EQ(result(reduce(Op::Max, tensor({4}, {NAN, 1, NAN, -2}), {0}, true)), "[1] nan");
  EXPECT_EQ(result(reduce(Op::Max, counting({0, 2}), {0}, false)), "[2] -inf -inf");
}

TEST_F(Evaluate, SumsInDoublePrecision) {
  EXPECT_EQ(result(reduce(Op::Add, tensor({3}, {1e8F, 1, -1e8F}), {0}, false)), "[] 1");
}

TEST_F(Evaluate, PoolsSkipTheirPadding) {
  const std::vector<WindowAxis> window{{.outputs = 3, .taps = 3, .stride = 2, .padding = 1}};
  EXPECT_EQ(result(pool(Op::Max, -counting({5}), window)), "[3] -1 -2 -4");
  EXPECT_EQ(result(pool(Op::Add, counting({5}), window)), "[3] 3 9 9");
}

TEST_F(Evaluate, MatrixProducts) {
  EXPECT_EQ(result(matmul(counting({2, 3}), counting({3, 2}))), "[2, 2] 22 28 49 64");
  EXPECT_EQ(result(matmul(counting({3}), counting({3}))), "[] 14");
  EXPECT_EQ(result(matmul(counting({2}), counting({2, 2, 1}))), "[2, 1] 5 11");
  EXPECT_EQ(result(matmul(counting({2, 1, 1, 2}), counting({2, 2, 1}))), "[2, 2, 1, 1] 5 11 11 25");
  EXPECT_EQ(result(matmul(counting({2, 0}), counting({0, 2}))), "[2, 2] 0 0 0 0");
}

TEST_F(Evaluate, Convolutions) {
  EXPECT_EQ(result(convolve(counting({1, 1, 3, 3}), counting({1, 1, 2, 2}), {{2, 2}, {2, 2}})),
            "[1, 1, 2, 2] 37 47 67 77");
  EXPECT_EQ(result(convolve(counting({1, 1, 5}), tensor({1, 1, 2}, {10, 1}), {{3, 2, 2, 2, 1}})),
            "[1, 1, 3] 2 24 40");
  EXPECT_EQ(result(convolve(counting({1, 4, 1}), counting({4, 2, 1}), {{1}}, 2)),
            "[1, 4, 1] 5 11 39 53");
}

TEST_F(Evaluate, TransposedConvolution) {
  EXPECT_EQ(
      result(convolve_transposed(tensor({1, 1, 2}, {1, 10}), counting({1, 1, 3}), {{5, 3, 2}})),
      "[1, 1, 5] 1 2 13 20 30");
}

TEST_F(Evaluate, Layers) {
  EXPECT_EQ(result(softmax(tensor({3}, {1000, -INFINITY, 1000}), {0})), "[3] 0.5 0 0.5");
  const Value x = tensor({4}, {1, 3, 3, 2});
  EXPECT_EQ(result(index_of_extreme(Op::Max, x, 0, false, Tie::First)), "[] 1");
  EXPECT_EQ(result(index_of_extreme(Op::Max, x, 0, false, Tie::Last)), "[] 2");
}

TEST_F(Evaluate, CountsItsSteps) {
  EXPECT_EQ(evaluation_steps(matmul(counting({2, 3}), counting({3, 4})).node()), 24);
  EXPECT_EQ(evaluation_steps(generate(graph, {2}, Expr::index(Sym::size("n"))).node()),
            std::nullopt);
}

}  // namespace
}  // namespace ferrule
