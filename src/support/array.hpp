// A tensor's contents at compile time: weights, folded constants and reference results.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "support/dtype.hpp"

namespace ferrule {

using Extents = std::vector<int64_t>;

/// The most axes that a tensor may have.
constexpr size_t kMaxRank = 32;
/// The most elements that a tensor may have.
constexpr int64_t kMaxElements = int64_t{1} << 36;

/// The product of the extents. Fails if one is negative, or if a limit above is passed.
int64_t element_count(std::span<const int64_t> shape);

/// A dense row-major tensor. Copies share their elements, so fill an array before handing it on.
class Array {
 public:
  /// An array of zeros.
  Array(DType dtype, Extents shape);

  template <class T>
  static Array of(Extents shape, const std::vector<T>& values) {
    Array array(dtype_of<T>(), std::move(shape));
    FERRULE_ASSERT(array.size() == values.size());
    std::copy(values.begin(), values.end(), array.elements<T>().begin());
    return array;
  }

  /// A vector.
  template <class T>
  static Array of(const std::vector<T>& values) {
    return of({std::ssize(values)}, values);
  }

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  int64_t size() const { return size_; }

  std::span<std::byte> bytes() const {
    return {data_.get(), static_cast<size_t>(size_) * size_of(dtype_)};
  }

  template <class T>
  std::span<T> elements() const {
    FERRULE_ASSERT(dtype_of<T>() == dtype_);
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape.
  Array reshaped(Extents shape) const;

  /// Whether the type, the shape and every bit agree.
  bool operator==(const Array& other) const;

 private:
  DType dtype_;
  Extents shape_;
  int64_t size_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace ferrule
