// What a schedule for any machine takes and gives.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "loops/ir.hpp"
#include "loops/kernel.hpp"
#include "schedule/choices.hpp"
#include "schedule/packing.hpp"

namespace ferrule {

struct Schedule {
  /// Its buffers are the kernel's, under the same numbers, and then those that the schedule added:
  /// scratch memory, packed weights, and empty tensors whose shapes pass sizes.
  loops::Function function;
  std::vector<PackedWeight> packed_weights;
  /// One word for what dominates the kernel, such as "dense" or "reduce".
  std::string kind;
  /// The buffers of an input, and of an output that may occupy its memory.
  std::set<std::pair<int, int>> in_place;
  /// Whether it needs the target's products of bytes.
  bool uses_dot_extension = false;
};

/// What is known of the code around a kernel.
struct Setting {
  Chooser choose;
  /// What a call touches, if this kernel is only a part of it.
  int64_t total_bytes = 0;
  /// The outputs that are in the cache already, or that a later part reads.
  std::set<int> warm_outputs;
};

/// A function with no body, which has the kernel's buffers. Its arguments are the inputs that are
/// read, tensors that pass the sizes which no other argument has, and the outputs.
loops::Function declare_function(const Kernel& kernel);

/// Schedule::kind for a Scan, a Scatter or a Sort.
std::string kind_of_sequential(const Node& node);

}  // namespace ferrule
