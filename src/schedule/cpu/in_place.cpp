#include "schedule/cpu/in_place.hpp"

#include <algorithm>

namespace ferrule::cpu {
namespace {

/// A scatter starts with a copy, and a scan reads each element just before it writes it.
bool suits(const Node& sequential, int input) {
  return !sequential.is<Sort>() && sequential.operands.front() == input &&
         std::ranges::count(sequential.operands, input) == 1;
}

/// Whether all that a read takes over the reader's region lies inside `box`.
bool is_inside(const expr::Read& read, const Region& reader, const Region& box) {
  for (size_t axis = 0; axis < read.indices.size(); ++axis) {
    const Interval range = range_of_index(read.indices[axis], reader);
    if (!always_at_most(box.origin[axis], range.first) ||
        !always_below(range.last, box.origin[axis] + box.extents[axis]))
      return false;
  }
  return true;
}

}  // namespace

InPlaceAnalysis::InPlaceAnalysis(const Kernel& kernel) : kernel_(&kernel) {
  for (int output = 0; output < kernel.buffers.size(); ++output) {
    const Buffer& to = kernel.buffers[output];
    for (int input = 0; to.role == Buffer::Role::Output && input < kernel.buffers.size(); ++input) {
      const Buffer& from = kernel.buffers[input];
      if (from.role == Buffer::Role::Input && size_of(from.type.dtype) == size_of(to.type.dtype) &&
          product(from.type.shape) == product(to.type.shape) &&
          (!kernel.sequential || suits(*kernel.sequential, input)))
        pairs_.emplace(input, output);
    }
  }
}

void InPlaceAnalysis::add_task(std::span<const Sweep> sweeps) {
  std::erase_if(pairs_,
                [&](const auto& pair) { return !is_safe(sweeps, pair.first, pair.second); });
  for (const Sweep& sweep : sweeps) {
    for (const Stage& stage : sweep.stored) being_written_.insert(stage.buffer);
  }
}

bool InPlaceAnalysis::is_safe(std::span<const Sweep> sweeps, int input, int output) const {
  const Shape& from = kernel_->buffers[input].type.shape;
  const Shape& to = kernel_->buffers[output].type.shape;
  const Sweep* writer = nullptr;
  const Stage* written = nullptr;
  for (const Sweep& sweep : sweeps) {
    const auto found = std::ranges::find(sweep.stored, output, &Stage::buffer);
    if (found != sweep.stored.end()) std::tie(writer, written) = std::pair(&sweep, &*found);
  }

  const auto is_safe_read = [&](const Sweep& sweep, const Stage& stage, const expr::Read& read) {
    if (written_.contains(output)) return false;
    if (writer == nullptr) return true;
    if (&sweep > writer) return false;
    // A point of a sweep makes all of its reads before its writes.
    if (stage.domain == written->domain && sweep.region == writer->region &&
        flatten(read.indices, from) == flatten(written->position, to))
      return true;
    return &sweep < writer && from == to && written->position == axes_of(written->domain) &&
           is_inside(read, sweep.region, writer->region);
  };
  for (const Sweep& sweep : sweeps) {
    for (const Stage& stage : sweep.stored) {
      for (const expr::Read& read : reads_of(stage.value, input)) {
        if (!is_safe_read(sweep, stage, read)) return false;
      }
    }
  }
  return true;
}

}  // namespace ferrule::cpu
