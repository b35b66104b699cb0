#include "support/array.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

namespace ferrule {
namespace {

/// From this size up an array has pages of its own, which go back to the system when it dies. The
/// allocator would keep them, and lend them to no other thread.
constexpr size_t kMappedBytes = 1 << 20;

/// Zeros, or null.
std::shared_ptr<std::byte> allocate(size_t bytes) {
  if (bytes < kMappedBytes) return {static_cast<std::byte*>(std::calloc(bytes, 1)), std::free};
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(pages), [bytes](std::byte* data) { munmap(data, bytes); }};
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    fail("a tensor has {} dimensions, but the limit is {}", shape.size(), kMaxRank);
  }
  // Zeros are set aside, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape [{}] has a negative dimension", fmt::join(shape, ", "));
    if (extent > kMaxElements / count) {
      fail("the shape [{}] is over the limit of {} elements", fmt::join(shape, ", "), kMaxElements);
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Array::Array(DType dtype, Extents shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(allocate(std::max<int64_t>(size_, 1) * size_of(dtype_))) {
  if (data_ == nullptr) {
    fail("there is not enough memory for a {} tensor of shape [{}]", dtype_,
         fmt::join(shape_, ", "));
  }
}

Array Array::reshaped(Extents shape) const {
  FERRULE_ASSERT(element_count(shape) == size_);
  Array result = *this;
  result.shape_ = std::move(shape);
  return result;
}

bool Array::operator==(const Array& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         (data_ == other.data_ || std::memcmp(data_.get(), other.data_.get(), bytes().size()) == 0);
}

}  // namespace ferrule
