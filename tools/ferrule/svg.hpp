// A picture of a compiled model: its kernel calls from top to bottom, and beside each one the
// memory that is in use at that moment.
#pragma once

#include <cstddef>
#include <cstdint>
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

  /// A range of memory that holds one tensor from one step to another, both included.
  struct Block {
    uint64_t offset = 0;
    uint64_t bytes = 0;
    size_t first = 0;
    size_t last = 0;
  };

  /// One device's memory.
  struct Arena {
    std::string device;  ///< As for a step.
    std::vector<Block> blocks;
  };

  std::string title;
  std::vector<Step> steps;
  std::vector<Arena> arenas;
};

std::string draw_svg(const Diagram& diagram);

}  // namespace ferrule::cli
