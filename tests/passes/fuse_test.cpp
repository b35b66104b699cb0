#include "passes/fuse.hpp"

#include <gtest/gtest.h>

#include "passes/passes.hpp"
#include "tests/passes/graphs.hpp"

namespace ferrule {
namespace {

std::string fused(const Graph& source) {
  const Graph graph = optimize(source);
  return "\n" + to_string(graph, fuse(graph));
}

TEST(Fuse, GivesAContractionItsEpilogueAndTheResidual) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  const Value branch = matmul(x, g.weights({8, 8}));
  const Value sum = matmul(x, g.weights({8, 8}, 2)) + branch;
  EXPECT_EQ(fused(g.returning({sum * logistic(sum)})), R"(
stored     %0: f32[4, 8] = input "x"
stored     %1: f32[8, 8] = constant
kernel 0   %2: f32[4, 8] = contract [i2 < 8] %0[i0, i2] * %1[i2, i1]
stored     %3: f32[8, 8] = constant
inline     %4: f32[4, 8] = contract [i2 < 8] %0[i0, i2] * %3[i2, i1]
inline     %5: f32[4, 8] = map %4 + %2
inline     %6: f32[4, 8] = map logistic(%5)
kernel 1   %7: f32[4, 8] = map %5 * %6
)");
}

TEST(Fuse, StoresAResidualAsItsBytes) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  const Value bytes = cast(matmul(x, g.weights({8, 8})), DType::U8);
  const Value residual = cast(bytes, DType::F32) * 0.5;
  EXPECT_EQ(fused(g.returning({matmul(residual, g.weights({8, 8}, 2)) + residual})), R"(
stored     %0: f32[4, 8] = input "x"
stored     %1: f32[8, 8] = constant
inline     %2: f32[4, 8] = contract [i2 < 8] %0[i0, i2] * %1[i2, i1]
kernel 0   %3: u8[4, 8] = map u8(%2)
inline     %4: f32[4, 8] = map f32(%3)
local      %5: f32[4, 8] = map %4 * 0.5
stored     %6: f32[8, 8] = constant
inline     %7: f32[4, 8] = contract [i2 < 8] %5[i0, i2] * %6[i2, i1]
inline     %8: f32[4, 8] = map f32(%3)
inline     %9: f32[4, 8] = map %8 * 0.5
kernel 1   %10: f32[4, 8] = map %7 + %9
)");
}

TEST(WidenForEachUser, KeepsTheNamesOfWhatItCopies) {
  TestGraph g;
  const Value bytes = g.input("x", {8}, DType::U8);
  g.set_sources({"dequantise"});
  const Value wide = cast(bytes, DType::F32);
  g.set_sources({"user"});
  const Graph result = widen_for_each_user(g.returning({exp(wide), sqrt(wide)}));
  const Node& first = result[result.outputs()[0].node];
  const Node& second = result[result.outputs()[1].node];
  EXPECT_NE(first.operands[0], second.operands[0]);
  EXPECT_EQ(result[second.operands[0]].sources, std::vector<std::string>{"dequantise"});
  EXPECT_EQ(second.sources, std::vector<std::string>{"user"});
}

TEST(Fuse, PrefersAnEpilogueToThePoolingThatFollows) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  const Value active = maximum(matmul(x, g.weights({8, 8})), 0);
  EXPECT_EQ(fused(g.returning({reduce(Op::Add, active, {0}, false) / 4})), R"(
stored     %0: f32[4, 8] = input "x"
stored     %1: f32[8, 8] = constant
inline     %2: f32[4, 8] = contract [i2 < 8] %0[i0, i2] * %1[i2, i1]
kernel 0   %3: f32[4, 8] = map max(%2, 0)
inline     %4: f32[8] = reduce add[i1 < 4] %3[i1, i0]
kernel 1   %5: f32[8] = map %4 / 4
)");
}

TEST(Fuse, MakesAComputedFactorAStageOfItsContraction) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  const Value gated = x * g.input("gate", {8});
  EXPECT_EQ(fused(g.returning({matmul(gated, g.weights({8, 8}))})), R"(
stored     %0: f32[4, 8] = input "x"
stored     %1: f32[8] = input "gate"
inline     %2: f32[4, 8] = view %1[i1]
local      %3: f32[4, 8] = map %0 * %2
stored     %4: f32[8, 8] = constant
kernel 0   %5: f32[4, 8] = contract [i2 < 8] %3[i0, i2] * %4[i2, i1]
)");
}

TEST(Fuse, StitchesARowsReductions) {
  TestGraph g;
  EXPECT_EQ(fused(g.returning({row_softmax(g.input("x", {4, 8}))})), R"(
stored     %0: f32[4, 8] = input "x"
local      %1: f32[4] = reduce max[i1 < 8] %0[i0, i1]
inline     %2: f32[4, 8] = view %1[i0]
inline     %3: f32[4, 8] = map %0 - %2
local      %4: f32[4, 8] = map exp(%3)
local      %5: f32[4] = reduce add[i1 < 8] %4[i0, i1]
inline     %6: f32[4, 8] = view %5[i0]
kernel 0   %7: f32[4, 8] = map %4 / %6
)");
}

TEST(Fuse, ComputesThePartsOfAConcatenationInPlace) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  EXPECT_EQ(fused(g.returning({concat({tanh(matmul(x, g.weights({8, 2}))), x}, 1)})), R"(
stored     %0: f32[4, 8] = input "x"
stored     %1: f32[8, 2] = constant
inline     %2: f32[4, 2] = contract [i2 < 8] %0[i0, i2] * %1[i2, i1]
inline     %3: f32[4, 2] = map tanh(%2)
kernel 0   %4: f32[4, 10] = concat %3, %0 along 1
)");
}

TEST(Fuse, GivesASplitOneKernelWithSeveralOutputs) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  EXPECT_EQ(fused(g.returning({slice(x, 1, 0, 3), slice(x, 1, 3, 5)})), R"(
stored     %0: f32[4, 8] = input "x"
kernel 0   %1: f32[4, 3] = view %0[i0, i1]
kernel 0   %2: f32[4, 5] = view %0[i0, i1 + 3]
)");
}

TEST(Fuse, CutsALongChainIntoKernelsOfBoundedSize) {
  TestGraph g;
  Value x = g.input("x", {4});
  for (int i = 0; i < 1000; ++i) x = x * x;
  const size_t kernels = fuse(optimize(g.returning({x}))).groups.size();
  EXPECT_GE(kernels, 1000 / 160);  // The most nodes that a kernel may have.
  EXPECT_LE(kernels, 50);
}

}  // namespace
}  // namespace ferrule
