#include "import/tflite/sparse.hpp"

#include <ferrule_tflite_generated.h>

#include <algorithm>

#include "support/shape.hpp"

namespace ferrule::tflite {
namespace {

template <class T>
Extents list_of(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? Extents(vector->begin(), vector->end()) : Extents();
}

Extents list_of(schema::SparseIndexVector kind, const void* table) {
  using enum schema::SparseIndexVector;
  switch (table != nullptr ? kind : NONE) {
    case Int32Vector: return list_of(static_cast<const schema::Int32Vector*>(table)->values());
    case Uint16Vector: return list_of(static_cast<const schema::Uint16Vector*>(table)->values());
    case Uint8Vector: return list_of(static_cast<const schema::Uint8Vector*>(table)->values());
    default: return {};
  }
}

/// The stored elements form a tree, with a level for each axis and then for each axis of a block.
class Tree {
 public:
  Tree(const Tensor& tensor, DType dtype) : tensor_(tensor), dense_(dtype, tensor.shape) {
    const Extents order = list_of(tensor.sparsity->traversal_order());
    const Extents blocked = list_of(tensor.sparsity->block_map());
    const auto* records = tensor.sparsity->dim_metadata();
    const size_t rank = tensor.shape.size();
    check(blocked.size() <= rank && records != nullptr && records->size() == order.size() &&
          std::ranges::is_permutation(order, identity_order(rank + blocked.size())));

    std::vector<Level> axes(order.size());
    for (int64_t axis = std::ssize(tensor.shape), stride = 1; axis-- > 0;
         stride *= tensor.shape[axis])
      axes[axis] = {tensor.shape[axis], stride};
    for (size_t i = 0; i < blocked.size(); ++i) {
      const int64_t size =
          records->Get(std::ranges::find(order, rank + i) - order.begin())->dense_size();
      check(blocked[i] >= 0 && blocked[i] < rank && size > 0 &&
            axes[blocked[i]].extent % size == 0);
      Level& outer = axes[blocked[i]];
      axes[rank + i] = {size, outer.stride};
      outer = {outer.extent / size, outer.stride * size};
    }
    for (size_t i = 0; i < order.size(); ++i) {
      const schema::DimensionMetadata& record = *records->Get(i);
      Level& level = levels_.emplace_back(axes[order[i]]);
      level.is_dense = schema::DimensionType{record.format()} == schema::DimensionType::DENSE;
      check(!level.is_dense || record.dense_size() == level.extent);
      level.segments = list_of(record.array_segments_type(), record.array_segments());
      level.indices = list_of(record.array_indices_type(), record.array_indices());
      check(std::ranges::is_sorted(level.segments));
    }
  }

  Array expand() const {
    place(0, 0, 0);
    return dense_;
  }

 private:
  struct Level {
    int64_t extent = 0;
    int64_t stride = 0;  ///< In the whole tensor.
    bool is_dense = true;
    /// Unless it is dense, the children of node n are from segments[n] to segments[n + 1].
    Extents segments;
    Extents indices;  ///< Of each child, along the axis.
  };

  void check(bool holds) const {
    if (!holds)
      fail("tensor '{}' is sparse, but its indices do not fit its shape and its data",
           tensor_.name);
  }

  /// `node` counts among those of its depth.
  void place(size_t depth, int64_t node, int64_t position) const {
    if (depth == levels_.size()) {
      const size_t size = size_of(dense_.dtype());
      check(node < tensor_.data.size() / size);
      std::ranges::copy(tensor_.data.subspan(node * size, size), &dense_.bytes()[position * size]);
      return;
    }
    const Level& level = levels_[depth];
    if (level.is_dense) {
      for (int64_t i = 0; i < level.extent; ++i)
        place(depth + 1, node * level.extent + i, position + i * level.stride);
      return;
    }
    check(node + 1 < std::ssize(level.segments) && level.segments[node] >= 0 &&
          level.segments[node + 1] <= std::ssize(level.indices));
    for (int64_t child = level.segments[node]; child < level.segments[node + 1]; ++child) {
      check(level.indices[child] >= 0 && level.indices[child] < level.extent);
      place(depth + 1, child, position + level.indices[child] * level.stride);
    }
  }

  const Tensor& tensor_;
  Array dense_;
  std::vector<Level> levels_;
};

}  // namespace

Array densify(const Tensor& tensor, DType dtype) {
  return element_count(tensor.shape) > 0 ? Tree(tensor, dtype).expand()
                                         : Array(dtype, tensor.shape);
}

}  // namespace ferrule::tflite
