#include <gmock/gmock.h>

#include "passes/passes.hpp"
#include "tests/passes/graphs.hpp"

namespace ferrule {
namespace {

TEST(Simplify, CancelsViewsThatUndoEachOther) {
  TestGraph g;
  const Value x = g.input("x", {2, 3, 4});
  const Value there = reshape(transpose(x, {2, 0, 1}), {4, 6});
  const Value back = transpose(reshape(there, {4, 2, 3}), {1, 2, 0});
  EXPECT_EQ(listing(simplify(g.returning({back}))), R"(
%0: f32[2, 3, 4] = input "x"
output "y0" = %0
)");
}

TEST(Simplify, CancelsViewsOverFreeSizes) {
  TestGraph g;
  const Sym batch = Sym::size("batch");
  const Sym length = Sym::size("length");
  const Value x = g.input("x", {batch, length, 12});
  const Value heads = reshape(reshape(x, {batch * length, 12}), {batch, length, 3, 4});
  EXPECT_EQ(listing(simplify(g.returning({transpose(heads, {0, 2, 1, 3})}))), R"(
%0: f32[batch, length, 12] = input "x"
%1: f32[batch, 3, length, 4] = view %0[i0, i2, i1 * 4 + i3]
output "y0" = %1
)");
}

TEST(Simplify, DropsPaddingThatIsSlicedOff) {
  TestGraph g;
  const Value padded = pad(g.input("x", {5}), {2}, {2}, Scalar::real(DType::F32, 7));
  EXPECT_EQ(listing(simplify(g.returning(
                {slice(padded, 0, 3, 4), slice(padded, 0, 0, 2), slice(padded, 0, 0, 4)}))),
            R"(
%0: f32[5] = input "x"
%1: f32[4] = view %0[i0 + 1]
%2: f32[2] = map 7
%3: f32[4] = view (%0[i0 - 2] if i0 - 2 >= 0) else 7
output "y0" = %1
output "y1" = %2
output "y2" = %3
)");
}

TEST(Simplify, KeepsPaddingsWithDifferentFillsApart) {
  TestGraph g;
  const Value inner = pad(g.input("x", {2}), {1}, {0}, Scalar::real(DType::F32, 1));
  EXPECT_EQ(listing(simplify(g.returning({pad(inner, {1}, {0}, Scalar::real(DType::F32, 2))}))), R"(
%0: f32[2] = input "x"
%1: f32[3] = view (%0[i0 - 1] if i0 - 1 >= 0) else 1
%2: f32[4] = view (%1[i0 - 1] if i0 - 1 >= 0) else 2
output "y0" = %2
)");
}

TEST(Simplify, AppliesOnlyIdentitiesThatHoldForNanAndNegativeZero) {
  TestGraph g;
  const Value x = g.input("x", {4});
  EXPECT_EQ(listing(simplify(g.returning({(x * g.weights({1}) - 0) / 1, x + 0, x * 0}))), R"(
%0: f32[4] = input "x"
%1: f32[4] = map %0 + 0
%2: f32[4] = map %0 * 0
output "y0" = %0
output "y1" = %1
output "y2" = %2
)");
}

TEST(Simplify, ComputesBeforeBroadcasting) {
  TestGraph g;
  EXPECT_EQ(listing(simplify(g.returning({exp(broadcast_to(g.input("x", {4}), {100, 4}))}))), R"(
%0: f32[4] = input "x"
%1: f32[4] = map exp(%0)
%2: f32[100, 4] = view %1[i1]
output "y0" = %2
)");
}

TEST(Simplify, RemovesEmptyTensors) {
  TestGraph g;
  const Value empty = g.input("x", {4, 0});
  const Value full = g.input("y", {4, 2});
  EXPECT_EQ(listing(simplify(
                g.returning({matmul(empty, transpose(empty, {1, 0})),
                             reduce(Op::Max, empty, {1}, false), concat({empty, full}, 1)}))),
            R"(
%0: f32[4, 0] = input "x"
%1: f32[4, 2] = input "y"
%2: f32[4, 4] = map 0
%3: f32[4] = map -inf
output "y0" = %2
output "y1" = %3
output "y2" = %1
)");
}

TEST(Simplify, MakesATreeOfAVeryLongConcatenation) {
  TestGraph g;
  const Graph tree = simplify(g.returning({concat(std::vector(5000, g.input("x", {2})), 0)}));
  EXPECT_EQ(tree[tree.outputs()[0].node].type.shape, Shape{10000});
  for (NodeId id = 0; id < tree.size(); ++id) EXPECT_LE(tree[id].operands.size(), 64);
}

TEST(FoldConstants, FoldsWhatNeedsNoInputButLeavesBroadcasts) {
  TestGraph g;
  const Value scale = g.weights({3}) * g.weights({3}, 2) + 1;
  EXPECT_EQ(listing(fold_constants(g.returning({g.input("x", {2, 3}) * scale}))), R"(
%0: f32[3] = constant {3, 7, 13}
%1: f32[2, 3] = input "x"
%2: f32[2, 3] = view %0[i1]
%3: f32[2, 3] = map %1 * %2
output "y0" = %3
)");
}

TEST(FoldConstants, StoresABroadcastConstantInTheOrderThatItIsRead) {
  TestGraph g;
  const Shape shape{Sym::size("n"), 3, 2};
  const Value bias = broadcast_to(transpose(g.weights({2, 3}), {1, 0}), shape);
  EXPECT_EQ(listing(fold_constants(simplify(g.returning({g.input("x", shape) + bias})))), R"(
%0: f32[3, 2] = constant {1, 4, 2, 5, 3, 6}
%1: f32[n, 3, 2] = view %0[i1, i2]
%2: f32[n, 3, 2] = input "x"
%3: f32[n, 3, 2] = map %2 + %1
output "y0" = %3
)");
}

TEST(FoldConstants, LeavesResultsMuchLargerThanTheirSources) {
  TestGraph g;
  const Graph folded = fold_constants(g.returning({g.weights({1000, 1}) * g.weights({1000})}));
  EXPECT_TRUE(folded[folded.outputs()[0].node].is<Map>());
}

TEST(FoldConstants, ScalesLargeWeightsByASmallConstant) {
  TestGraph g;
  const Value scaled = g.weights({2049, 2048}) * g.weights({2048});
  EXPECT_EQ(listing(fold_constants(g.returning({scaled}))), R"(
%0: f32[2049, 2048] = constant
output "y0" = %0
)");
}

TEST(FoldConstants, LeavesViewsOfSuchResults) {
  for (const int64_t batch : {1, 2}) {
    TestGraph g;
    const Value outer = transpose(g.weights({1000, 1}) * g.weights({1000}), {1, 0});
    const Graph folded =
        fold_constants(simplify(g.returning({broadcast_to(outer, {batch, 1000, 1000})})));
    for (NodeId id = 0; id < folded.size(); ++id) {
      if (!folded[id].is<Constant>()) continue;
      EXPECT_EQ(product(folded[id].type.shape), 1000);
    }
  }
}

TEST(FoldConstants, LeavesWholeAViewWhosePlaceIsFree) {
  TestGraph g;
  const Sym n = Sym::size("n");
  const Value x = g.input("x", {n, 3, 2});
  const Indices axes = axes_of(x.shape());
  const Value y = view(g.weights({4, 2, 3}), x.shape(), {min(n, 3), axes[2], axes[1]});
  const Graph& graph = g.returning({x + y});
  EXPECT_EQ(fold_constants(graph).size(), graph.size());
}

TEST(FoldConstants, NamesTheNodeWithABadIndex) {
  TestGraph g;
  g.set_sources({"pick"});
  const Graph& graph = g.returning({take(g.weights({3}), sizes(g, {0, 3}), 0)});
  EXPECT_THAT([&] { fold_constants(graph); }, testing::ThrowsMessage<Error>(testing::StartsWith(
                                                  "node 'pick': the index 3 is out of range")));
}

TEST(EliminateCommonNodes, MergesEqualNodesAndDropsDeadOnes) {
  TestGraph g;
  const Value x = g.input("x", {2});
  tanh(x);
  const auto scaled = [&](float first) {
    const Value powers = exp(x);
    return powers * g.weights({2}, first);
  };
  const Graph& graph = g.returning({scaled(1), scaled(1), scaled(5)});
  EXPECT_EQ("\n" + to_string(eliminate_common_nodes(graph)), R"(
%0: f32[2] = input "x"
%1: f32[2] = map exp(%0)
%2: f32[2] = constant {1, 2}
%3: f32[2] = map %1 * %2
%4: f32[2] = constant {5, 6}
%5: f32[2] = map %1 * %4
output "y0" = %3
output "y1" = %3
output "y2" = %5
)");
}

}  // namespace
}  // namespace ferrule
