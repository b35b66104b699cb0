#include "schedule/cpu/streaming.hpp"

#include <algorithm>

namespace ferrule::cpu {
namespace {

/// An output that is less than this part of the cache gains nothing.
constexpr int64_t kLeastShare = 64;

int64_t bytes_of(const Buffer& buffer) {
  return product(buffer.type.shape).value() * size_of(buffer.type.dtype);
}

void read_from_local_copy(Kernel& kernel, size_t stage) {
  const Stage output = kernel.stages[stage];
  if (count_reads(kernel, output.buffer) == 0) return;
  const int local = kernel.add_local(stage, output.domain, output.value);
  for (Stage& reader : kernel.stages) {
    reader.value = replace_reads(reader.value, output.buffer, [&](const Indices& indices) {
      return kernel.read(local, indices);
    });
  }
  kernel.stages[stage + 1].value = kernel.read(local, output.position);
}

}  // namespace

std::set<int> choose_streamed_outputs(Kernel& kernel, const Target& target,
                                      const Setting& setting) {
  // AArch64 cores detect such a stream by themselves.
  if (target.architecture != Architecture::X86_64 || kernel.sizes > 0) return {};
  int64_t bytes = 0;
  for (const Buffer& buffer : kernel.buffers)
    bytes += buffer.role == Buffer::Role::Local ? 0 : bytes_of(buffer);
  const bool is_large = std::max(bytes, setting.total_bytes) >= target.shared_cache_bytes;

  std::set<int> streamed;
  for (size_t index = kernel.stages.size(); index-- > 0;) {
    const Stage& stage = kernel.stages[index];
    const Buffer& buffer = kernel.buffers[stage.buffer];
    if (buffer.role != Buffer::Role::Output || setting.warm_outputs.contains(stage.buffer) ||
        reduction_of(stage) || stage.domain != buffer.type.shape ||
        bytes_of(buffer) < target.shared_cache_bytes / kLeastShare)
      continue;
    const Choice choice{kernel.name_of(stage.buffer) + ".stream", is_large ? 1 : 0, 0, 1,
                        "whether its stores bypass the cache"};
    if ((setting.choose ? setting.choose(choice) : choice.value) == 0) continue;
    streamed.insert(stage.buffer);
    read_from_local_copy(kernel, index);
  }
  return streamed;
}

}  // namespace ferrule::cpu
