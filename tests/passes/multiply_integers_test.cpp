// What becomes of a product of dequantised tensors, for each kind of machine.
#include <gtest/gtest.h>

#include "passes/passes.hpp"
#include "tests/passes/graphs.hpp"

namespace ferrule {
namespace {

Value dequantized(Value steps, double zero, double scale) {
  return (cast(steps, DType::F32) - zero) * scale;
}

Value byte_weights(Graph& graph, const Extents& shape, int8_t value = 100) {
  return constant(graph, Array::of(shape, std::vector<int8_t>(element_count(shape), value)));
}

std::string padded_layer(LeftTypes left_types) {
  TestGraph g;
  const Value x = dequantized(g.input("x", {1, 1, 1, 6}, DType::I8), 3, 0.5);
  const Value weights = dequantized(byte_weights(g, {4, 1, 1, 3}), 0, 0.25);
  const Value y = convolve(x, weights, {{1, 1}, {6, 3, 1, 1, 1}}) + 1;
  return listing(optimize(g.returning({y / 2}), {}, left_types));
}

TEST(MultiplyIntegers, TakesTheZeroPointFromAWideFactor) {
  EXPECT_EQ(padded_layer({}), R"(
%0: i8[1, 1, 1, 6] = input "x"
%1: i8[1, 4, 1, 1, 3] = constant
%2: i32[1, 1, 1, 6] = map i32(%0)
%3: i32[1, 1, 1, 6] = map %2 - 3
%4: i16[1, 1, 1, 6] = map i16(%3)
%5: i16[6] = view %4[0, 0, 0, i0]
%6: i32[6, 4] = contract [i2 < 3] (%5[i0 + i2 - 1] if i0 + i2 - 1 >= 0 and 6 - i0 - i2 >= 0) * %1[0, i1, 0, 0, i2]
%7: f32[6, 4] = map f32(%6)
%8: f32[6, 4] = map mul_add(%7, 0.0625, 0.5)
%9: f32[1, 4, 1, 6] = view %8[i3, i1]
output "y0" = %9
)");
}

TEST(MultiplyIntegers, PadsBytesWithTheZeroPointAndTakesItFromTheSum) {
  EXPECT_EQ(padded_layer({DType::U8}), R"(
%0: i8[1, 1, 1, 6] = input "x"
%1: i8[1, 4, 1, 1, 3] = constant
%2: i32[1, 1, 1, 6] = map i32(%0)
%3: i32[1, 1, 1, 6] = map %2 - 3
%4: u8[1, 1, 1, 6] = map u8(%3)
%5: u8[8] = view (%4[0, 0, 0, i0 - 1] if i0 - 1 >= 0 and 6 - i0 >= 0) else 0
%6: u8[8] = map %5 + 131
%7: i32[6, 4] = contract [i2 < 3] %6[i0 + i2] * %1[0, i1, 0, 0, i2]
%8: i32[1, 1, 4, 1] = constant {39300, 39300, 39300, 39300}
%9: i32[6, 4] = view %8[0, 0, i1, 0]
%10: i32[6, 4] = map %7 - %9
%11: f32[6, 4] = map f32(%10)
%12: f32[6, 4] = map mul_add(%11, 0.0625, 0.5)
%13: f32[1, 4, 1, 6] = view %12[i3, i1]
output "y0" = %13
)");
}

TEST(MultiplyIntegers, LeavesAScaleThatVariesAlongTheSum) {
  TestGraph g;
  const Value x = cast(g.input("x", {2, 3}, DType::U8), DType::F32) * g.input("scales", {3});
  const Value y = matmul(x, cast(g.input("w", {3, 4}, DType::I8), DType::F32));
  const Graph& graph = g.returning({y});
  EXPECT_EQ(listing(multiply_integers(simplify(graph), {})), listing(simplify(graph)));
}

TEST(MultiplyIntegers, KeepsLargeWeightsNarrowBesideFloats) {
  TestGraph g;
  const Value weights = dequantized(byte_weights(g, {128, 64}), 1, 0.5);
  EXPECT_EQ(listing(optimize(g.returning({matmul(g.input("x", {128}), weights)}))), R"(
%0: i8[128, 64] = constant
%1: f32[128] = input "x"
%2: i32[128, 64] = map i32(%0)
%3: i32[128, 64] = map %2 - 1
%4: f32[128, 64] = map f32(%3)
%5: f32[64] = contract [i1 < 128] %1[i1] * %4[i1, i0]
%6: f32[64] = map %5 * 0.5
output "y0" = %6
)");
}

}  // namespace
}  // namespace ferrule
