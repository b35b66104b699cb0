#include "passes/place.hpp"

#include <gmock/gmock.h>

#include <random>

#include "graph/control.hpp"
#include "graph/lists.hpp"
#include "graph/sizes.hpp"
#include "passes/passes.hpp"
#include "tests/passes/graphs.hpp"

namespace ferrule {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Choices = std::vector<std::pair<std::string, std::string>>;

PlacedGraph placed(const Graph& graph, const Choices& choices = {}) {
  return place(graph, {kDLOpenCL, Overrides(choices, find_target("opencl"), graph)});
}

std::string placed_listing(const Graph& graph, const Choices& choices = {}) {
  const PlacedGraph result = placed(graph, choices);
  return "\n" + to_string(result.graph, result.devices);
}

/// Outside any region.
int count_copies(const Graph& graph) {
  int copies = 0;
  for (NodeId id = 0; id < graph.size(); ++id) copies += is_copy(graph[id]) ? 1 : 0;
  return copies;
}

/// The nodes that `make` adds come from the source node `name`.
Value named(Graph& graph, const std::string& name, const std::function<Value()>& make) {
  graph.set_sources({name});
  const Value value = make();
  graph.set_sources({});
  return value;
}

Value sorted(Value x) { return x.graph().add(Sort{}, {x}, {DType::I64, x.shape()}); }

TEST(Place, CopiesAValueOnceForAllItsReaders) {
  TestGraph g;
  const Value a = exp(g.input("x", {100}));
  const Value b = named(g, "b", [&] { return tanh(a); });
  const Value c = named(g, "c", [&] { return a * b; });
  EXPECT_EQ(placed_listing(g.returning({a + c}), {{"[bc]", "cpu"}}), R"(
gpu %0: f32[100] = input "x"
gpu %1: f32[100] = map exp(%0)
cpu %3: f32[100] = copy %1
cpu %4: f32[100] = map tanh(%3)  # "b"
cpu %5: f32[100] = map %3 * %4  # "c"
gpu %7: f32[100] = copy %5  # "c"
gpu %8: f32[100] = map %1 + %7
    output "y0" = %8
)");
}

TEST(Place, GivesEachSideItsOwnConstants) {
  TestGraph g;
  const Value weights = g.weights({4});
  const Value a = g.input("x", {4}) + weights;
  EXPECT_EQ(
      placed_listing(g.returning({named(g, "b", [&] { return a * weights; })}), {{"b", "cpu"}}),
      R"(
gpu %0: f32[4] = input "x"
gpu %1: f32[4] = constant {1, 2, 3, 4}
gpu %2: f32[4] = map %0 + %1
cpu %4: f32[4] = copy %2
cpu %5: f32[4] = constant {1, 2, 3, 4}
cpu %6: f32[4] = map %4 * %5  # "b"
    output "y0" = %6
)");
}

TEST(Place, CopiesTheSmallerSideOfAView) {
  TestGraph g;
  const Value order = sorted(row(exp(g.input("x", {50, 8})), 0, 49));
  EXPECT_EQ(placed_listing(g.returning({cast(broadcast_to(order, {50, 8}), DType::F32)})), R"(
gpu %0: f32[50, 8] = input "x"
gpu %1: f32[50, 8] = map exp(%0)
gpu %2: f32[8] = view %1[49, i0]
cpu %4: f32[8] = copy %2
cpu %5: i64[8] = sort %4 up
gpu %7: i64[8] = copy %5
gpu %8: i64[50, 8] = view %7[i1]
gpu %9: f32[50, 8] = map f32(%8)
    output "y0" = %9
)");
}

TEST(Place, KeepsArithmeticOnShapesOnTheHost) {
  TestGraph g;
  const Value x = g.input("x", {100});
  const Value scales = g.input("scales", {2});
  const Sym count = read_sizes(cast(scales * scales, DType::I64), "count", "").front();
  EXPECT_EQ(placed_listing(g.returning({exp(broadcast_to(x, {count, 100}))})), R"(
gpu %0: f32[100] = input "x"
cpu %1: f32[2] = input "scales"
cpu %2: f32[2] = map %1 * %1
cpu %3: i64[2] = map i64(%2)
cpu %4: let count#1, count#2 = %3
gpu %5: f32[count#1, 100] = view %0[i1]
gpu %6: f32[count#1, 100] = map exp(%5)
    output "y0" = %6
)");
}

TEST(Place, CopiesWhatALoopCapturesBeforeItsFirstTurn) {
  TestGraph g;
  const Value x = g.input("x", {3, 100});
  const Value rows = named(g, "rows", [&] { return exp(x); });
  const LoopResults sum = repeat(g, 3, {g.input("sum", {100})}, [&](Turn& turn) -> Next {
    return {{turn.carried[0] + row(turn.capture(rows), 0, turn.number)}};
  });
  EXPECT_EQ(placed_listing(optimize(g.returning(sum.carried)), {{"rows", "cpu"}}), R"(
cpu %0: f32[3, 100] = input "x"
gpu %1: f32[100] = input "sum"
cpu %2: f32[3, 100] = map exp(%0)  # "rows"
cpu %3: bool[] = map true
cpu %4: i64[] = map 0
gpu %6: f32[3, 100] = copy %2  # "rows"
cpu %7: loop %3, %1, %4, %6 carrying 2 {
gpu   %0: f32[100] = input "carried"
cpu   %1: i64[] = input "carried"
gpu   %2: f32[3, 100] = input "captured"
cpu   %3: let turn#1 = %1
gpu   %4: f32[100] = view %2[turn#1, i0]
gpu   %5: f32[100] = map %0 + %4
cpu   %6: bool[] = map (turn#1 + 1) < 3
cpu   %7: i64[] = map turn#1 + 1
      output "" = %6
      output "" = %5
      output "" = %7
    }
gpu %8: f32[100] = result 0 of %7
    output "y0" = %8
)");
}

TEST(Place, PassesARegionAValueOnBothSides) {
  TestGraph g;
  const Value x = g.input("x", {100});
  const Values chosen = branch(
      g.input("c", {}, DType::Bool), [&](Region& then) { return Values{sorted(then.capture(x))}; },
      [&](Region& otherwise) { return Values{cast(otherwise.capture(x), DType::I64)}; });
  EXPECT_EQ(placed_listing(g.returning(chosen)), R"(
gpu %0: f32[100] = input "x"
cpu %1: bool[] = input "c"
cpu %3: f32[100] = copy %0
cpu %4: if %1, %3, %0 {
cpu   %0: f32[100] = input "captured"
gpu   %1: f32[100] = input "captured"
cpu   %2: i64[100] = sort %0 up
gpu   %4: i64[100] = copy %2
      output "" = %4
    } else {
cpu   %0: f32[100] = input "captured"
gpu   %1: f32[100] = input "captured"
gpu   %2: i64[100] = map i64(%1)
      output "" = %2
    }
gpu %5: i64[100] = result 0 of %4
    output "y0" = %5
)");
}

TEST(Place, KeepsAListsItemsOnOneSide) {
  TestGraph g;
  const Value x = g.input("x", {100});
  const Value a = named(g, "a", [&] { return exp(x); });
  const Value list = list_of(g, DType::F32, Container::Sequence, {a, tanh(x), log(x)});
  EXPECT_EQ(placed_listing(g.returning({list}), {{"a", "cpu"}}), R"(
gpu %0: f32[100] = input "x"
cpu %2: f32[100] = copy %0
cpu %3: f32[100] = map exp(%2)  # "a"
gpu %4: f32[100] = map tanh(%0)
gpu %5: f32[100] = map log(%0)
gpu %6: sequence f32[...] = empty
gpu %8: f32[100] = copy %3  # "a"
gpu %9: sequence f32[100] = prepend %8, %6
gpu %10: sequence f32[100] = prepend %4, %9
gpu %11: sequence f32[100] = prepend %5, %10
    output "y0" = %11
)");
}

TEST(Place, KeepsAStateOnOneSide) {
  TestGraph g;
  const Value a = exp(g.input("state", {100}));
  g.returning({named(g, "b", [&] { return tanh(a); })});
  const auto [graph, devices] =
      place(g, {kDLCUDA, Overrides({{"b", "cpu"}}, find_target("cuda"), g), {{0, 0}}});
  EXPECT_EQ(devices[graph.inputs()[0]], devices[graph.outputs()[0].node]);
  EXPECT_EQ(count_copies(graph), 2);
}

/// Sums of a few integers, some of which are placed.
struct RandomSums {
  TestGraph graph;
  std::vector<NodeId> free_nodes;
  std::vector<bool> is_on_gpu;

  explicit RandomSums(unsigned seed) {
    std::mt19937 random(seed);
    Values values;
    while (values.size() < 14) {
      const unsigned kind = values.size() < 2 ? 2 : random() % 4;
      graph.set_sources({kind == 0 ? "cpu" : (kind == 1 ? "gpu" : "free")});
      const auto earlier = [&] { return values[random() % values.size()]; };
      const Value sum = values.size() < 2 ? graph.input("x", {4}, DType::I32) : earlier();
      values.push_back(values.size() < 2 ? sum : sum + earlier());
      if (kind > 1) free_nodes.push_back(values.back().id());
      is_on_gpu.push_back(kind == 1);
    }
    graph.returning(values);
  }

  int fewest_copies() {
    const std::vector<std::vector<NodeId>> users = users_of(graph);
    int fewest = graph.size();
    for (unsigned choice = 0; choice < 1U << free_nodes.size(); ++choice) {
      for (size_t i = 0; i < free_nodes.size(); ++i)
        is_on_gpu[free_nodes[i]] = ((choice >> i) & 1) != 0;
      int copies = 0;
      for (NodeId id = 0; id < graph.size(); ++id) {
        const auto is_across = [&](NodeId user) { return is_on_gpu[user] != is_on_gpu[id]; };
        copies += std::ranges::any_of(users[id], is_across) ? 1 : 0;
      }
      fewest = std::min(fewest, copies);
    }
    return fewest;
  }
};

TEST(Place, MakesAsFewCopiesAsTheBestOfAllPlacements) {
  TestGraph names;
  for (const char* name : {"cpu", "gpu"}) named(names, name, [&] { return names.weights({1}); });
  const Overrides overrides({{"cpu", "cpu"}, {"gpu", "gpu"}}, find_target("opencl"), names);
  for (unsigned seed = 0; seed < 100; ++seed) {
    RandomSums sums(seed);
    const auto [graph, devices] = place(sums.graph, {kDLOpenCL, overrides});
    ASSERT_EQ(count_copies(graph), sums.fewest_copies()) << to_string(graph, devices);
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId operand : graph[id].operands)
        ASSERT_EQ(devices[operand] != devices[id], is_copy(graph[id])) << to_string(graph, devices);
    }
  }
}

class PlacementOverrides : public testing::Test {
 protected:
  PlacementOverrides() {
    const Value a = named(g, "/block/exp[0]", [&] { return exp(g.input("x", {100})); });
    const Value b = named(g, "/block/tanh", [&] { return tanh(a); });
    g.returning({named(g, "top", [&] { return sorted(b); })});
  }

  /// A letter for the device of each node that computes.
  std::string sides(const Choices& choices) const {
    const auto [graph, devices] = placed(g, choices);
    std::string letters;
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!graph[id].is<Input>() && !is_external(graph[id]))
        letters += devices[id] == kDLCPU ? 'c' : 'g';
    }
    return letters;
  }

  TestGraph g;
};

TEST_F(PlacementOverrides, TheLastThatMatchesCounts) {
  EXPECT_EQ(sides({}), "ggc");
  EXPECT_EQ(sides({{"/block/exp[0]", "cpu"}}), "cgc");
  EXPECT_EQ(sides({{"*", "cpu"}, {"*/exp*", "opencl"}}), "gcc");
  EXPECT_EQ(sides({{"*/exp*", "gpu"}, {"/block/*", "cpu"}}), "ccc");
  EXPECT_EQ(sides({{"*", "gpu"}}), "ggc");
}

TEST_F(PlacementOverrides, MistakesAreNamed) {
  const auto refuses = [&](const std::string& pattern, const std::string& device,
                           const std::string& message) {
    EXPECT_THAT([&] { sides({{pattern, device}}); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses("tanh", "cpu", "matches no node that computes anything; there are such as '/block/tanh'");
  refuses("top", "gpu", "node 'top' cannot be placed on the GPU, since it sorts");
  refuses("top", "tpu", "a device is cpu or gpu");
  refuses("top", "cuda", "since the target is opencl");
  EXPECT_THAT([&] { Overrides({{"top", "gpu"}}, find_target("native"), g); },
              ThrowsMessage<Error>(HasSubstr("has no GPU; compile for cuda or opencl")));
}

}  // namespace
}  // namespace ferrule
