// The differential harness's random graphs, through OpenCL.
#include <gtest/gtest.h>

#include "graph/print.hpp"
#include "tests/gpu/examples.hpp"

namespace ferrule::harness {
namespace {

template <class Example>
void check(const Example& example, int seed) {
  const Target target = gpu_target("opencl", seed % 2 == 0 ? 1 : Gpu().processors);
  if (!find_fault(example, target)) return;
  const Example small =
      shrink(example, [&](const Example& part) { return find_fault(part, target).has_value(); });
  FAIL() << "FERRULE_TEST_SEED=" << seed << '\n'
         << find_fault(small, target).value_or("the fault comes and goes") << '\n'
         << to_string(small.graph);
}

class Operations : public testing::TestWithParam<int> {};
class Networks : public testing::TestWithParam<int> {};
class FreeSizes : public testing::TestWithParam<int> {};

TEST_P(Operations, MatchTheEvaluator) { check(random_operations(GetParam()), GetParam()); }
TEST_P(Networks, MatchTheEvaluator) { check(random_network(GetParam()), GetParam()); }
TEST_P(FreeSizes, MatchTheEvaluator) { check(random_free_sizes(GetParam()), GetParam()); }

const testing::PrintToStringParamName kBySeed;
INSTANTIATE_TEST_SUITE_P(Random, Operations, testing::ValuesIn(seeds(16)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, Networks, testing::ValuesIn(seeds(4)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, FreeSizes, testing::ValuesIn(seeds(6)), kBySeed);

}  // namespace
}  // namespace ferrule::harness
