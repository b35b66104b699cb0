// Decides where each of a program's tensors lives.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "emit/program.hpp"

namespace ferrule {

struct MemoryPlan {
  struct Place {
    /// Tensors with one id may share memory, at its start. That alone is a valid plan.
    int storage_id = 0;
    /// A tighter one, in the arena of the tensor's device. Inputs, weights and results have none.
    std::optional<int64_t> offset;
  };

  std::vector<Place> places;               ///< By tensor.
  std::map<DLDeviceType, int64_t> arenas;  ///< The size of each.
  int64_t arena_bytes = 0;                 ///< Of all together.
  /// The sum of the arenas' peaks, with tensors rounded up to their alignment.
  int64_t peak_live_bytes = 0;
};

int64_t byte_size(const Program::Tensor& tensor);

/// The weights that a call or an output uses, in the order of their first use.
std::vector<Program::TensorId> used_weights(const Program& program);

/// The inputs get the first storage ids, and the used weights the next.
MemoryPlan plan_memory(const Program& program);

}  // namespace ferrule
