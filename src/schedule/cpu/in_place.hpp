// Which outputs may occupy the memory of which inputs, given the order of a schedule's loops.
#pragma once

#include <set>
#include <span>
#include <utility>

#include "schedule/cpu/sweeps.hpp"

namespace ferrule::cpu {

/// An output may take an input's place if no element of the input is read after it is written over,
/// by the same task or by any other.
class InPlaceAnalysis {
 public:
  explicit InPlaceAnalysis(const Kernel& kernel);

  /// The teams come in order, with each shape of task that they have.
  void add_task(std::span<const Sweep> sweeps);
  void end_team() { written_.merge(being_written_); }

  /// The buffers of an input and an output.
  const std::set<std::pair<int, int>>& pairs() const { return pairs_; }

 private:
  bool is_safe(std::span<const Sweep> sweeps, int input, int output) const;

  const Kernel* kernel_;
  std::set<std::pair<int, int>> pairs_;
  std::set<int> written_;
  std::set<int> being_written_;
};

}  // namespace ferrule::cpu
