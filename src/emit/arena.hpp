// Packs blocks of memory with known lifetimes into one arena.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ferrule {

/// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int first = 0;
  int last = 0;
  int64_t bytes = 0;
};

/// Permission for a step's output to overwrite its input as it consumes it.
struct Overlap {
  int input = 0;
  int output = 0;
  /// The output may start at most this far after the input. It is negative if it must start before.
  int64_t lead = 0;

  /// How many bytes the two can share.
  int64_t saving(int64_t input_bytes, int64_t output_bytes) const {
    return std::min(input_bytes, output_bytes + std::min<int64_t>(lead, 0));
  }
};

/// The most bytes that are in use at one step. No packing without overlaps is smaller.
int64_t peak_bytes(std::span<const Lifetime> blocks);

/// An offset for each block, such that blocks in use together overlap only as permitted. Each is a
/// sum of sizes and leads, so it is aligned as they all are. `blocks` is ordered by `first`.
///
/// The work is proportional to the pairs of blocks that are in use together. The result is empty if
/// there are millions of those, and also hundreds for each block.
std::optional<std::vector<int64_t>> pack(std::span<const Lifetime> blocks,
                                         std::span<const Overlap> overlaps = {});

}  // namespace ferrule
