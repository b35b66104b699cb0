#include "passes/fuse_layers.hpp"

#include <gmock/gmock.h>

#include "graph/print.hpp"
#include "passes/passes.hpp"
#include "tests/passes/graphs.hpp"

namespace ferrule {
namespace {

using testing::ElementsAre;

/// The type of what each kernel stores.
std::vector<std::string> stored(const Graph& source) {
  const Graph graph = optimize(source, {}, {DType::I8, DType::I8, true});
  std::vector<std::string> types;
  for (const std::vector<NodeId>& group : fuse_layers(graph).groups)
    types.push_back(to_string(graph[group.front()].type));
  return types;
}

Value bytes(Value x) { return cast(clamp(x, -128, 127), DType::I8); }
Value centred(Value steps) { return cast(steps, DType::F32) - 3; }

TEST(FuseLayers, StoresBytesAndWidensThemInThePoolThatFollows) {
  TestGraph g;
  const Value steps = bytes(matmul(g.input("x", {4, 8}), g.weights({8, 8})));
  EXPECT_THAT(stored(g.returning({reduce(Op::Add, centred(steps), {0}, false)})),
              ElementsAre("i8[4, 8]", "f32[8]"));
}

TEST(FuseLayers, AddsAResidualInOneEpilogueAndStoresTheOtherAsBytes) {
  TestGraph g;
  const Value x = g.input("x", {4, 8});
  const Value first = bytes(matmul(x, g.weights({8, 8})));
  const Value second = bytes(matmul(x, g.weights({8, 8}, 2)));
  EXPECT_THAT(stored(g.returning({bytes(centred(first) + centred(second))})),
              ElementsAre("i8[4, 8]", "i8[4, 8]"));
}

TEST(FuseLayers, RepeatsOnlyWhatIsCheap) {
  TestGraph g;
  const Value powers = exp(g.input("x", {4, 8}));
  EXPECT_THAT(stored(g.returning({powers / reduce(Op::Add, powers, {1}, true)})),
              ElementsAre("f32[4, 8]", testing::StartsWith("f32[4"), "f32[4, 8]"));
}

}  // namespace
}  // namespace ferrule
