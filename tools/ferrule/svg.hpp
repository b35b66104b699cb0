// A picture of a compiled model: its kernel calls from top to bottom, and beside each one the
// memory that is in use at that moment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ferrule::cli {

struct Diagram {
  enum class Role : uint8_t { Input, Kernel, Reshape, Copy, Output };

  struct Step {
    Role role = Role::Kernel;
    std::vector<std::string> names;  ///< Of the input, the output or the fused nodes.
    std::string detail;              ///< The types of its results.
    std::vector<size_t> producers;   ///< The earlier steps whose results it reads.
    std::string device;              ///< Of its results. Empty if the whole model is on the CPU.
  };

  /// Steps that run together, a row at a time. Both are included.
  struct Band {
    size_t first = 0;
    size_t last = 0;
  };

  /// A range of memory that is in use from one step to another, both included.
  struct Block {
    enum class Use : uint8_t {
      Tensor,
      Ring,  ///< The latest rows of a tensor.
      Scratch,
      Overlap,  ///< What two other blocks share: a result, and an input that it replaces.
    };

    uint64_t offset = 0;
    uint64_t bytes = 0;
    size_t first = 0;
    size_t last = 0;
    Use use = Use::Tensor;
    size_t writer = first;  ///< The step whose colour it has.
  };

  /// One device's memory.
  struct Arena {
    std::string device;  ///< As for a step.
    std::vector<Block> blocks;
    std::optional<uint64_t> bytes;  ///< If it is known, and all the memory that a run needs.
  };

  std::string title;
  std::vector<Step> steps;
  std::vector<Band> bands;
  std::vector<Arena> arenas;
};

std::string draw_svg(const Diagram& diagram);

}  // namespace ferrule::cli
