// What the suites of seeded random graphs share.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "graph/print.hpp"

namespace ferrule::harness {

inline const testing::PrintToStringParamName kBySeed;

/// Fails the test if `fault_in` finds something, and shows the least graph that still has a fault.
template <class Example>
void expect_no_fault(const Example& example, const std::string& setting, const auto& fault_in) {
  if (!fault_in(example)) return;
  const Example small =
      shrink(example, [&](const Example& part) { return fault_in(part).has_value(); });
  FAIL() << setting << '\n'
         << fault_in(small).value_or("the fault comes and goes") << '\n'
         << to_string(small.graph);
}

}  // namespace ferrule::harness
