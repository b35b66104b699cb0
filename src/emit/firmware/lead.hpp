// How far an output may reach into an input that is being consumed. See Overlap::lead.
#pragma once

#include <algorithm>
#include <cstdint>

#include "loops/ir.hpp"

namespace ferrule::firmware {

/// Follows stores to an output and loads from an input, in the order in which they happen. Offsets
/// are in bytes from the start of each.
class LeadFinder {
 public:
  explicit LeadFinder(int64_t input_bytes) : lead_(input_bytes) {}

  void store_below(int64_t end) { written_ = std::max(written_, end); }
  void load_from(int64_t start) {
    if (written_ > 0) lead_ = std::min(lead_, std::max<int64_t>(start, 0) - written_);
  }
  int64_t lead() const { return lead_; }

 private:
  int64_t written_ = 0;
  int64_t lead_;
};

/// Runs through a function's loops with bounds in place of values, so it holds for any schedule.
int64_t find_lead(const loops::Function& function, int input, int output);

}  // namespace ferrule::firmware
