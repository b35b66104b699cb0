// Seeded random graphs, compiled to C and compared with the evaluator.
#include <gtest/gtest.h>

#include <array>

#include "tests/firmware/c_harness.hpp"
#include "tests/firmware/int8_networks.hpp"
#include "tests/harness/seeded.hpp"

namespace ferrule::harness {
namespace {

struct Machine {
  const char* target;
  Where where;
};

constexpr Machine kM4{"cortex-m4", Where::Board};
constexpr Machine kM55{"cortex-m55", Where::Board};
constexpr std::array kHosts{Machine{"c", Where::Host}, Machine{"cortex-m4", Where::Host},
                            Machine{"cortex-m55", Where::Host}};

void check(const Case& example, Machine machine, bool takes_least_ram) {
  const std::string setting =
      fmt::format("{}{}{}", machine.target, machine.where == Where::Host ? " on the host" : "",
                  takes_least_ram ? ", in the least RAM" : "");
  expect_no_fault(example, setting, [&](const Case& part) {
    return find_fault_in_c(part, machine.target, machine.where, takes_least_ram);
  });
}

/// Seeds take turns with the machines, and with the limit.
void check_somewhere(const Case& example, int seed) {
  check(example, std::array{kM4, kM55, kHosts[seed / 3 % kHosts.size()]}.at(seed % 3),
        seed % 2 == 1);
}

class Int8Networks : public testing::TestWithParam<int> {};
class IntegerSums : public testing::TestWithParam<int> {};
class AnyOperations : public testing::TestWithParam<int> {};
class FloatNetworks : public testing::TestWithParam<int> {};

TEST_P(Int8Networks, AreExactOnBothCores) {
  const int seed = GetParam();
  const Case example = random_int8_network(seed);
  check(example, kM4, seed % 2 == 0);
  check(example, kM55, seed % 2 == 1);
  if (seed % 2 == 0) check(example, kHosts[seed / 2 % kHosts.size()], seed % 4 == 0);
}

TEST_P(IntegerSums, AreExact) {
  QuantizedCase builder(GetParam());
  check_somewhere(builder.finish({builder.sums()}), GetParam());
}

TEST_P(AnyOperations, MatchTheEvaluator) {
  const int seed = GetParam();
  check_somewhere(seed % 4 == 3 ? random_narrow_operations(seed) : random_operations(seed), seed);
}

TEST_P(FloatNetworks, MatchTheEvaluator) {
  check_somewhere(random_network(GetParam()), GetParam());
}

INSTANTIATE_TEST_SUITE_P(C, Int8Networks, testing::ValuesIn(seeds(4)), kBySeed);
INSTANTIATE_TEST_SUITE_P(C, IntegerSums, testing::ValuesIn(seeds(3)), kBySeed);
INSTANTIATE_TEST_SUITE_P(C, AnyOperations, testing::ValuesIn(seeds(9)), kBySeed);
INSTANTIATE_TEST_SUITE_P(C, FloatNetworks, testing::ValuesIn(seeds(3)), kBySeed);

}  // namespace
}  // namespace ferrule::harness
