// Seeded random graphs, compiled and compared with the evaluator.
//
// FERRULE_TEST_SEED=17 runs one seed on every target, and FERRULE_TEST_SEED=100-200 a range.
#include <gtest/gtest.h>

#include "driver/pipeline.hpp"
#include "graph/print.hpp"
#include "tests/harness/case_builder.hpp"
#include "tests/harness/free_sizes.hpp"
#include "tests/harness/seeded.hpp"

namespace ferrule::harness {
namespace {

template <class Example>
void check(const Example& example, int seed, std::vector<Target> targets = runnable_targets()) {
  if (seeds(2).size() > 1) targets = {targets[seed % targets.size()]};
  for (const Target& target : targets) {
    expect_no_fault(example, fmt::format("FERRULE_TEST_SEED={}, on {}", seed, describe(target)),
                    [&](const Example& part) { return find_fault(part, target); });
  }
}

class Operations : public testing::TestWithParam<int> {};
class NarrowTypes : public testing::TestWithParam<int> {};
class Networks : public testing::TestWithParam<int> {};
class FreeSizes : public testing::TestWithParam<int> {};
class AArch64Graphs : public testing::TestWithParam<int> {};
class OtherProcessors : public testing::TestWithParam<int> {};

TEST_P(Operations, MatchTheEvaluator) { check(random_operations(GetParam()), GetParam()); }
TEST_P(Networks, MatchTheEvaluator) { check(random_network(GetParam()), GetParam()); }

TEST_P(NarrowTypes, MatchTheEvaluator) {
  check(random_narrow_operations(GetParam()), GetParam(),
        joined(runnable_targets(), {find_target("aarch64"), find_target("opencl")}));
}

TEST_P(FreeSizes, MatchTheEvaluator) { check(random_free_sizes(GetParam()), GetParam()); }

TEST_P(AArch64Graphs, MatchTheEvaluator) {
  const int seed = GetParam();
  const std::vector<Target> targets{find_target("aarch64")};
  for (const int other : {2 * seed, 2 * seed + 1}) check(random_operations(other), seed, targets);
  check(random_network(seed), seed, targets);
  check(random_free_sizes(seed), seed, targets);
}

TEST_P(OtherProcessors, GetCode) {
  for (const Case& example : {random_operations(GetParam()), random_network(GetParam())}) {
    SCOPED_TRACE(to_string(example.graph));
    const CompiledModel model = compile_graph(example.graph, find_target("x86-64-v4"), {});
    EXPECT_EQ(model.summary.target, "x86-64-v4");
    EXPECT_FALSE(model.library.empty());
  }
}

INSTANTIATE_TEST_SUITE_P(Random, Operations, testing::ValuesIn(seeds(150)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, NarrowTypes, testing::ValuesIn(seeds(40)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, Networks, testing::ValuesIn(seeds(40)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, FreeSizes, testing::ValuesIn(seeds(50)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, AArch64Graphs, testing::ValuesIn(seeds(12)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, OtherProcessors, testing::ValuesIn(seeds(6)), kBySeed);

}  // namespace
}  // namespace ferrule::harness
