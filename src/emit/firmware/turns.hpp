// The order in which a band's layers compute their rows. Away from the edges it repeats, so its
// table does not grow with the number of rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ferrule::firmware {

struct Turns {
  std::vector<uint8_t> table;  ///< Whose next row each turn computes.
  /// The part of the table that is run through `repeats` times.
  int64_t begin = 0;
  int64_t end = 0;
  int64_t repeats = 1;
};

Turns fold_turns(std::span<const uint8_t> all);

}  // namespace ferrule::firmware
