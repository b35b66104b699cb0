// The passes together, on the patterns of convolutional networks.
#include <gtest/gtest.h>

#include <cmath>

#include "passes/passes.hpp"
#include "tests/passes/graphs.hpp"

namespace ferrule {
namespace {

TEST(Layout, KeepsChannelsLastFromTheFirstConvolutionToTheOutput) {
  TestGraph g;
  const Value first =
      maximum(same_convolution(g.input("x", {1, 3, 6, 6}), g.weights({8, 3, 1, 1})), 0);
  const Value pooled = pool(Op::Max, first, {{3, 2, 2}, {3, 2, 2}});
  const Value both = concat({pooled, same_convolution(pooled, g.weights({4, 8, 1, 1}))}, 1);
  EXPECT_EQ(listing(optimize(g.returning({both}))), R"(
%0: f32[1, 3, 6, 6] = input "x"
%1: f32[1, 8, 3, 1, 1] = constant
%2: f32[3, 6, 6] = view %0[0, i0, i1, i2]
%3: f32[6, 6, 8] = contract [i3 < 3] %2[i3, i0, i1] * %1[0, i2, i3, 0, 0]
%4: f32[6, 6, 8] = map max(%3, 0)
%5: f32[3, 3, 8] = reduce max[i3 < 2, i4 < 2] %4[i0 * 2 + i3, i1 * 2 + i4, i2]
%6: f32[1, 4, 8, 1, 1] = constant
%7: f32[3, 3, 4] = contract [i3 < 8] %5[i0, i1, i3] * %6[0, i2, i3, 0, 0]
%8: f32[3, 3, 12] = concat %5, %7 along 2
%9: f32[1, 12, 3, 3] = view %8[i2, i3, i1]
output "y0" = %9
)");
}

TEST(Layout, KeepsGroupsBesideTheirChannelsWithTheBiasAboveTheReshape) {
  TestGraph g;
  const Value sums = same_convolution(g.input("x", {1, 4, 5, 5}), g.weights({6, 2, 1, 1}), 2);
  EXPECT_EQ(listing(optimize(g.returning({sums + along_axis(g.weights({6}), 1, 4)}))), R"(
%0: f32[1, 4, 5, 5] = input "x"
%1: f32[2, 3, 2, 1, 1] = constant
%2: f32[4, 5, 5] = view %0[0, i0, i1, i2]
%3: f32[5, 5, 2, 3] = contract [i4 < 2] %2[i2 * 2 + i4, i0, i1] * %1[i2, i3, i4, 0, 0]
%4: f32[6] = constant {1, 2, 3, 4, 5, 6}
%5: f32[5, 5, 2, 3] = view %4[i2 * 3 + i3]
%6: f32[5, 5, 2, 3] = map %3 + %5
%7: f32[1, 6, 5, 5] = view %6[i2, i3, i1 / 3, i1 % 3]
output "y0" = %7
)");
}

TEST(Layout, KeepsTheBatchOutsideALengthThatManyStridesHaveDivided) {
  TestGraph g;
  const Value x = g.input("x", {Sym::size("batch"), Sym::size("samples") / 320, 4});
  EXPECT_EQ(listing(optimize(g.returning({exp(x)}))), R"(
%0: f32[batch, samples / 320, 4] = input "x"
%1: f32[batch, samples / 320, 4] = map exp(%0)
output "y0" = %1
)");
}

TEST(Layout, PutsConstantFactorsOnTheRight) {
  TestGraph g;
  const Value weights = g.weights({5, 4});
  EXPECT_EQ(listing(optimize(g.returning({matmul(weights, g.input("x", {4}))}))), R"(
%0: f32[5, 4] = constant
%1: f32[4] = input "x"
%2: f32[5] = contract [i1 < 4] %1[i1] * %0[i0, i1]
output "y0" = %2
)");
}

TEST(FoldScales, FoldsABatchNormIntoWeightsAndBias) {
  TestGraph g;
  const Value sums = matmul(g.input("x", {3, 2}), g.weights({2, 2})) + g.weights({2}, 10);
  EXPECT_EQ(listing(optimize(g.returning({(sums - 1) * g.weights({2}, 2) + g.weights({2}, 100)}))),
            R"(
%0: f32[3, 2] = input "x"
%1: f32[2, 2] = constant {2, 6, 6, 12}
%2: f32[3, 2] = contract [i2 < 2] %0[i0, i2] * %1[i2, i1]
%3: f32[2] = constant {118, 131}
%4: f32[3, 2] = view %3[i1]
%5: f32[3, 2] = map %2 + %4
output "y0" = %5
)");
}

TEST(FoldScales, LeavesScalesThatTheWeightsCannotTake) {
  TestGraph g;
  const Value x = g.input("x", {3, 2});
  const Value sums = matmul(x, g.weights({2, 2}));
  const Value by_row = sums * g.weights({3, 1});
  const Value infinite = matmul(x, g.weights({2, 2}, 5)) * HUGE_VAL;
  const Value shared = matmul(x, g.weights({2, 2}, 9));
  EXPECT_EQ(listing(optimize(g.returning({by_row, infinite, shared * 2, shared}))), R"(
%0: f32[3, 2] = input "x"
%1: f32[2, 2] = constant {1, 2, 3, 4}
%2: f32[3, 2] = contract [i2 < 2] %0[i0, i2] * %1[i2, i1]
%3: f32[3, 1] = constant {1, 2, 3}
%4: f32[3, 2] = view %3[i0, 0]
%5: f32[3, 2] = map %2 * %4
%6: f32[2, 2] = constant {5, 6, 7, 8}
%7: f32[3, 2] = contract [i2 < 2] %0[i0, i2] * %6[i2, i1]
%8: f32[3, 2] = map %7 * inf
%9: f32[2, 2] = constant {9, 10, 11, 12}
%10: f32[3, 2] = contract [i2 < 2] %0[i0, i2] * %9[i2, i1]
%11: f32[3, 2] = map %10 * 2
output "y0" = %5
output "y1" = %8
output "y2" = %11
output "y3" = %10
)");
}

}  // namespace
}  // namespace ferrule
