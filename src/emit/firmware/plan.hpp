// Decides which layers run by rows, and where in the arena everything lies.
#pragma once

#include <optional>
#include <vector>

#include "emit/firmware/steps.hpp"

namespace ferrule::firmware {

/// Of the arena's address and size.
constexpr int64_t kArenaAlignment = 16;

struct Plan {
  struct Place {
    int64_t offset = 0;
    Lifetime lifetime;  ///< In steps.
  };

  std::vector<Step> steps;
  std::vector<std::vector<micro::Routine>> routines;  ///< By step, one for each layer.
  std::vector<std::optional<Place>> places;           ///< By tensor. Ports have none.
  std::vector<int64_t> scratch_offsets;               ///< By step.
  int64_t arena_bytes = 0;
};

/// The fastest plan whose arena is within the limit. It fails with the least that would do. With no
/// limit, every layer runs whole.
Plan make_plan(const Network& network, std::optional<uint64_t> ram_limit);

}  // namespace ferrule::firmware
