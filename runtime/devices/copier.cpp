#include "runtime/devices/copier.hpp"

#include <cstring>

#include "runtime/core/memory.hpp"
#include "runtime/core/tensor.hpp"

namespace ferrule::runtime::devices {
namespace {

Address address_of(const DLTensor& tensor) { return {tensor.data, tensor.byte_offset}; }

DLTensor compact_like(DLTensor tensor, void* data) {
  tensor.data = data;
  tensor.strides = nullptr;
  tensor.byte_offset = 0;
  return tensor;
}

}  // namespace

/// Only compact elements cross between the host and the device, so each side sees to its own
/// strides.
void Copier::copy(void* stream, const DLTensor& from, const DLTensor& to) {
  const uint64_t bytes = compact_bytes(from);
  if (bytes == 0) return;
  if (is_compact(from) && is_compact(to)) return copy_compact(stream, from, to, bytes);
  if (is_gpu(from.device) && is_gpu(to.device))
    return resources_.strided_copy.queue(stream, from, to);

  const DLTensor& strided = is_compact(from) ? to : from;
  const Handle memory =
      is_gpu(strided.device) ? resources_.pool.allocate(stream, bytes) : Handle(allocate(bytes));
  const DLTensor between = compact_like(strided, memory.get());
  const bool is_between_on_host = !is_gpu(between.device);
  if (is_between_on_host && !is_gpu(from.device)) {
    gather(from, data_of(between));
  } else {
    copy(stream, from, between);
  }
  if (is_between_on_host && !is_gpu(to.device)) return scatter(data_of(between), to);
  copy(stream, between, to);
}

void Copier::copy_compact(void* stream, const DLTensor& from, const DLTensor& to, uint64_t bytes) {
  if (!is_gpu(from.device)) return upload(stream, data_of(from), address_of(to), bytes);
  if (!is_gpu(to.device)) return device_.download(stream, address_of(from), data_of(to), bytes);
  if (address_of(from) != address_of(to))
    device_.copy(stream, address_of(from), address_of(to), bytes);
}

void Copier::upload(void* stream, const void* from, Address to, uint64_t bytes) {
  if (!staging_ && bytes <= staging_bytes_) {
    staging_ = device_.allocate_pinned(staging_bytes_);
    if (!staging_) staging_bytes_ = 0;
  }
  const uint64_t start = formats::align_up(staged_bytes_, kAlignment);
  if (start + bytes > staging_bytes_) {
    device_.upload(stream, from, to, bytes);
    return note_idle();
  }
  std::byte* staged = static_cast<std::byte*>(staging_.get()) + start;
  std::memcpy(staged, from, bytes);
  staged_bytes_ = start + bytes;
  device_.start_upload(stream, staged, to, bytes);
}

}  // namespace ferrule::runtime::devices
