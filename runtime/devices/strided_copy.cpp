#include "runtime/devices/strided_copy.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/core/tensor.hpp"

namespace ferrule::runtime::devices {
namespace {

constexpr size_t kKernelAxes = 4;
constexpr uint32_t kThreads = 64;
constexpr uint64_t kLargestUnit = 8;

// A thread copies one unit of 1, 2, 4 or 8 bytes. After the two buffers come the number of units
// and their size, and then each axis from the fastest: its extent, and its step in bytes in each
// buffer.

constexpr char kOpenCl[] = R"(
#define AXIS(n) long extent##n, long from_step##n, long to_step##n
#define ADVANCE(n) \
  from += i % extent##n * from_step##n, to += i % extent##n * to_step##n, i /= extent##n
#define MOVE(type) if (unit == sizeof(type)) *(__global type*)to = *(__global const type*)from

__kernel void strided_copy(__global const char* from, long from_offset, __global char* to,
                           long to_offset, long count, long unit,
                           AXIS(0), AXIS(1), AXIS(2), AXIS(3)) {
  long i = get_global_id(0);
  if (i >= count) return;
  from += from_offset, to += to_offset;
  ADVANCE(0), ADVANCE(1), ADVANCE(2), ADVANCE(3);
  MOVE(char); MOVE(short); MOVE(int); MOVE(long);
})";

// clang-format off
#define FERRULE_AXIS(n) \
  ", .param .u64 extent" #n ", .param .u64 from_step" #n ", .param .u64 to_step" #n
#define FERRULE_ADVANCE(n)                    \
  "ld.param.u64 %extent, [extent" #n "];\n"   \
  "rem.u64 %index, %i, %extent;\n"            \
  "div.u64 %i, %i, %extent;\n"                \
  "ld.param.u64 %step, [from_step" #n "];\n"  \
  "mad.lo.u64 %from, %index, %step, %from;\n" \
  "ld.param.u64 %step, [to_step" #n "];\n"    \
  "mad.lo.u64 %to, %index, %step, %to;\n"
#define FERRULE_MOVE(bytes, type)             \
  "setp.eq.u64 %holds, %unit, " #bytes ";\n"  \
  "@%holds ld." #type " %value, [%from];\n"   \
  "@%holds st." #type " [%to], %value;\n"

constexpr char kPtx[] = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry strided_copy(.param .u64 from, .param .u64 to, .param .u64 count, .param .u64 unit
)" FERRULE_AXIS(0) FERRULE_AXIS(1) FERRULE_AXIS(2) FERRULE_AXIS(3) R"() {
.reg .pred %holds;
.reg .u32 %block, %threads, %thread;
.reg .u64 %from, %to, %count, %unit, %i, %index, %extent, %step, %value;
mov.u32 %block, %ctaid.x;
mov.u32 %threads, %ntid.x;
mov.u32 %thread, %tid.x;
cvt.u64.u32 %i, %thread;
mad.wide.u32 %i, %block, %threads, %i;
ld.param.u64 %count, [count];
setp.ge.u64 %holds, %i, %count;
@%holds ret;
ld.param.u64 %from, [from];
ld.param.u64 %to, [to];
ld.param.u64 %unit, [unit];
)"
  FERRULE_ADVANCE(0) FERRULE_ADVANCE(1) FERRULE_ADVANCE(2) FERRULE_ADVANCE(3)
  FERRULE_MOVE(1, u8) FERRULE_MOVE(2, u16) FERRULE_MOVE(4, u32) FERRULE_MOVE(8, u64)
  "ret;\n}\n";
// clang-format on

#undef FERRULE_AXIS
#undef FERRULE_ADVANCE
#undef FERRULE_MOVE

/// Steps are in bytes. A negative one wraps, and so do the sums that it is in.
struct Axis {
  uint64_t extent = 1;
  uint64_t from_step = 0;
  uint64_t to_step = 0;
};

/// The fastest first, starting within an element. Neighbours that step as one are joined.
std::vector<Axis> axes_of(const DLTensor& from, const DLTensor& to, uint64_t unit) {
  const uint64_t element = (from.dtype.bits + 7) / 8;
  std::vector<Axis> axes{{element / unit, unit, unit}};
  uint64_t compact_stride = 1;
  for (int position = from.ndim - 1; position >= 0; --position) {
    const auto step = [&](const DLTensor& tensor) {
      return element * (tensor.strides != nullptr ? tensor.strides[position] : compact_stride);
    };
    const Axis axis{static_cast<uint64_t>(from.shape[position]), step(from), step(to)};
    compact_stride *= axis.extent;
    Axis& last = axes.back();
    if (axis.extent == 1 || (axis.from_step == last.from_step * last.extent &&
                             axis.to_step == last.to_step * last.extent)) {
      last.extent *= axis.extent;
    } else if (last.extent == 1) {
      last = axis;
    } else {
      axes.push_back(axis);
    }
  }
  axes.resize(std::max(axes.size(), kKernelAxes));
  return axes;
}

/// Launches once for each place along the axes that the kernel has no room for.
void launch_along(std::span<const Axis> outer, Launch launch, Device& device, void* stream) {
  if (outer.empty()) return device.launch(stream, launch);
  for (uint64_t i = 0; i < outer.front().extent; ++i) {
    launch_along(outer.subspan(1), launch, device, stream);
    launch.buffers[0].offset += outer.front().from_step;
    launch.buffers[1].offset += outer.front().to_step;
  }
}

}  // namespace

void StridedCopy::queue(void* stream, const DLTensor& from, const DLTensor& to) {
  const uint64_t element = (from.dtype.bits + 7) / 8;
  const uint64_t unit =
      1U << std::countr_zero(element | start_of(from) | start_of(to) | kLargestUnit);
  const std::vector<Axis> axes = axes_of(from, to, unit);
  Launch launch{.function = function(),
                .threads = kThreads,
                .buffers = {{from.data, from.byte_offset}, {to.data, to.byte_offset}},
                .words = {1, unit}};
  for (const Axis& axis : std::span(axes).first(kKernelAxes)) {
    launch.words[0] *= axis.extent;
    launch.words.insert(launch.words.end(), {axis.extent, axis.from_step, axis.to_step});
  }
  launch.blocks = (launch.words[0] + kThreads - 1) / kThreads;
  launch_along(std::span(axes).subspan(kKernelAxes), launch, device_, stream);
}

void* StridedCopy::function() {
  const std::scoped_lock lock(mutex_);
  if (!module_) {
    module_ = device_.load({.device_type = type_,
                            .text = type_ == kDLCUDA ? std::string_view(kPtx, sizeof(kPtx))
                                                     : std::string_view(kOpenCl, sizeof(kOpenCl)),
                            .entries = {{"strided_copy"}}});
  }
  return module_->functions.front().get();
}

}  // namespace ferrule::runtime::devices
