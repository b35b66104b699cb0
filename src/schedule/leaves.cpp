#include "schedule/leaves.hpp"

#include <algorithm>

namespace ferrule {

Shape extents_of_leaves(const Indices& leaves) {
  Shape shape;
  for (const Sym& leaf : leaves) shape.push_back(leaf.atom()->extent());
  return shape;
}

bool depends_on(const Indices& expressions, const Sym& leaf) {
  return std::ranges::any_of(expressions, [&](const Sym& one) { return depends_on(one, leaf); });
}

Substitution leaves_to(Indices leaves, Indices values) {
  return [leaves = std::move(leaves), values = std::move(values)](const Atom& leaf) {
    const auto found =
        std::ranges::find_if(leaves, [&](const Sym& other) { return is_leaf(other, leaf); });
    return found == leaves.end() ? std::nullopt : std::optional(values[found - leaves.begin()]);
  };
}

std::optional<int> innermost_axis(const Shape& domain) {
  for (int axis = static_cast<int>(domain.size()); axis-- > 0;) {
    if (domain[axis] != 1) return axis;
  }
  return std::nullopt;
}

std::optional<Sym> stride_of(const Kernel& kernel, const expr::Read& read, const Sym& leaf) {
  return stride_along(flatten(read.indices, kernel.buffers[read.buffer].type.shape), leaf);
}

}  // namespace ferrule
