// The differential harness's random graphs, through OpenCL.
#include <gtest/gtest.h>

#include "tests/gpu/examples.hpp"
#include "tests/harness/seeded.hpp"

namespace ferrule::harness {
namespace {

template <class Example>
void check(const Example& example, int seed) {
  const Target target = gpu_target("opencl", seed % 2 == 0 ? 1 : Gpu().processors);
  expect_no_fault(example, fmt::format("FERRULE_TEST_SEED={}", seed),
                  [&](const Example& part) { return find_fault(part, target); });
}

class Operations : public testing::TestWithParam<int> {};
class Networks : public testing::TestWithParam<int> {};
class FreeSizes : public testing::TestWithParam<int> {};

TEST_P(Operations, MatchTheEvaluator) { check(random_operations(GetParam()), GetParam()); }
TEST_P(Networks, MatchTheEvaluator) { check(random_network(GetParam()), GetParam()); }
TEST_P(FreeSizes, MatchTheEvaluator) { check(random_free_sizes(GetParam()), GetParam()); }

INSTANTIATE_TEST_SUITE_P(Random, Operations, testing::ValuesIn(seeds(16)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, Networks, testing::ValuesIn(seeds(4)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Random, FreeSizes, testing::ValuesIn(seeds(6)), kBySeed);

}  // namespace
}  // namespace ferrule::harness
