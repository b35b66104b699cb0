#include "passes/minimum_cut.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

namespace ferrule {
namespace {

using Cost = CutProblem::Cost;
using Vertex = CutProblem::Vertex;

struct Net {
  std::vector<Vertex> members;
  Cost cost;
};

/// Bit v of `sides` is set if vertex v is with the source.
Cost cost_of(const std::vector<Net>& nets, unsigned sides) {
  Cost total{};
  for (const Net& net : nets) {
    const auto is_with_source = [&](Vertex vertex) { return ((sides >> vertex) & 1) != 0; };
    if (std::ranges::any_of(net.members, is_with_source) &&
        !std::ranges::all_of(net.members, is_with_source))
      std::ranges::transform(total, net.cost, total.begin(), std::plus());
  }
  return total;
}

TEST(MinimumCut, IsAsCheapAsTheBestOfAllCuts) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    CutProblem problem;
    const int count = 3 + below(8);
    for (int i = 2; i < count; ++i) problem.add_vertex(below(2) == 0);
    std::vector<Net> nets(below(16));
    for (Net& net : nets) {
      net.members.resize(2 + below(3));
      std::ranges::generate(net.members, [&] { return below(count); });
      net.cost = {0, below(3), below(2), below(100)};
      problem.add_net(net.members, net.cost);
    }

    const std::vector<bool> solution = std::move(problem).solve();
    unsigned sides = 0;
    for (Vertex vertex = 0; vertex < count; ++vertex) sides |= solution[vertex] ? 1U << vertex : 0;
    ASSERT_EQ(sides % 4, 1U << CutProblem::kSource);
    Cost best = cost_of(nets, 1);
    for (unsigned other = 1; other < 1U << count; other += 4)
      best = std::min(best, cost_of(nets, other));
    ASSERT_EQ(cost_of(nets, sides), best) << "seed " << seed;
  }
}

TEST(MinimumCut, LeaningDecidesOnlyWhatCostsNothing) {
  CutProblem problem;
  const Vertex leaning = problem.add_vertex(true);
  const Vertex dragged = problem.add_vertex();
  const Vertex held = problem.add_vertex(true);
  const Vertex alone = problem.add_vertex();
  problem.add_net({leaning, dragged}, {0, 0, 0, 1});
  problem.add_net({held, CutProblem::kSink}, {0, 0, 0, 1});
  const std::vector<bool> sides = std::move(problem).solve();
  EXPECT_TRUE(sides[leaning] && sides[dragged]);
  EXPECT_FALSE(sides[held] || sides[alone]);
}

TEST(MinimumCut, FindsTheWeakestLinkOfAVeryLongChain) {
  constexpr int kLength = 500'000;
  constexpr Vertex kWeakest = 123'456;
  CutProblem problem;
  Vertex last = CutProblem::kSource;
  for (int i = 0; i < kLength; ++i) {
    const Vertex next = problem.add_vertex();
    problem.add_net({last, next}, {0, 1, 0, next == kWeakest ? 1 : 2 + i % 7});
    last = next;
  }
  problem.add_net({last, CutProblem::kSink}, {0, 2});
  const std::vector<bool> sides = std::move(problem).solve();
  EXPECT_EQ(std::ranges::count(sides, true), kWeakest - 1);
  EXPECT_TRUE(sides[kWeakest - 1]);
}

}  // namespace
}  // namespace ferrule
