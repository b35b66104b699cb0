#include "runtime/devices/copier.hpp"

#include <cstring>

#include "runtime/core/memory.hpp"
#include "runtime/core/tensor.hpp"

namespace ferrule::runtime::devices {
namespace {

Address address_of(const DLTensor& tensor) { return {tensor.data, tensor.byte_offset}; }

/// The same strides over a host copy of the tensor's span.
DLTensor mirror_of(const DLTensor& tensor, const Span& span, std::byte* copy) {
  DLTensor mirror = tensor;
  mirror.data = copy;
  mirror.device = kHost;
  mirror.byte_offset -= span.start.offset;
  return mirror;
}

}  // namespace

/// With negative strides the offset may wrap, which a CUDA address survives.
Span span_of(const DLTensor& tensor) {
  DLTensor relative = tensor;
  relative.device = kHost;
  relative.data = nullptr;
  const AddressRange range = footprint(relative);
  return {{tensor.data, range.begin}, range.end - range.begin};
}

void Copier::copy(void* stream, const DLTensor& from, const DLTensor& to) {
  const uint64_t bytes = compact_bytes(from);
  if (bytes == 0) return;
  if (is_compact(from) && is_compact(to)) return copy_compact(stream, from, to, bytes);
  const Memory elements = allocate(bytes);
  read(stream, from, elements.get());
  write(stream, elements.get(), to);
}

void Copier::copy_compact(void* stream, const DLTensor& from, const DLTensor& to, uint64_t bytes) {
  if (!is_gpu(from.device)) return upload(stream, data_of(from), address_of(to), bytes);
  if (!is_gpu(to.device)) return device_.download(stream, address_of(from), data_of(to), bytes);
  if (address_of(from) != address_of(to))
    device_.copy(stream, address_of(from), address_of(to), bytes);
}

void Copier::read(void* stream, const DLTensor& from, std::byte* to) {
  if (!is_gpu(from.device)) return gather(from, to);
  const Span span = span_of(from);
  const Memory copy = allocate(span.bytes);
  device_.download(stream, span.start, copy.get(), span.bytes);
  gather(mirror_of(from, span, copy.get()), to);
}

/// What lies between the elements is written back as it was.
void Copier::write(void* stream, const std::byte* from, const DLTensor& to) {
  if (!is_gpu(to.device)) return scatter(from, to);
  const Span span = span_of(to);
  if (is_compact(to)) return upload(stream, from, span.start, span.bytes);
  const Memory copy = allocate(span.bytes);
  device_.download(stream, span.start, copy.get(), span.bytes);
  scatter(from, mirror_of(to, span, copy.get()));
  upload(stream, copy.get(), span.start, span.bytes);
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
