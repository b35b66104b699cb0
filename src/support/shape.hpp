// Shapes whose extents may be symbolic, and the row-major index arithmetic over them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "support/array.hpp"
#include "support/sym.hpp"

namespace ferrule {

using Shape = std::vector<Sym>;
using Indices = std::vector<Sym>;

bool is_static(const Shape& shape);
/// Whether some extent is known to be zero.
bool is_empty(const Shape& shape);
/// The extents of a static shape.
Extents extents_of(const Shape& shape);
Shape shape_of(const Extents& extents);

/// `shape` with another extent along `axis`.
inline Shape with_extent(Shape shape, size_t axis, Sym extent) {
  shape.at(axis) = std::move(extent);
  return shape;
}

/// An index that counts from the end of `extent` if it is negative, as one from the start.
inline Sym from_start(const Sym& index, const Sym& extent) {
  return index + is_positive(-index) * extent;
}

/// One index for each axis of `shape`, numbered from `first`.
Indices axes_of(const Shape& shape, int first = 0);

/// The position of an element in row-major order.
Sym flatten(std::span<const Sym> indices, std::span<const Sym> shape);
/// The indices of the element at `position`.
Indices unflatten(const Sym& position, std::span<const Sym> shape);

Indices substitute(std::span<const Sym> expressions, const Substitution& replacement);

/// `items[order[0]], items[order[1]], ...`
template <class T>
std::vector<T> select_items(const std::vector<T>& items, const std::vector<int>& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int position : order) result.push_back(items.at(position));
  return result;
}

template <class T>
std::vector<T> joined(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// 0, 1, ..., count - 1.
std::vector<int> identity_order(size_t count);
std::vector<int> inverse_order(const std::vector<int>& order);

/// Such as "[batch, 3, 224, 224]".
std::string to_string(const Shape& shape);

}  // namespace ferrule
