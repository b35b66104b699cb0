#include "import/axes.hpp"

#include <algorithm>
#include <numeric>

#include "graph/builder.hpp"

namespace ferrule {
namespace {

std::vector<int> channels_first_order(int rank) {
  std::vector<int> order = identity_order(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

}  // namespace

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> result;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    result.push_back(resolve_axis(axis, rank));
    if (seen[result.back()]) fail("axis {} is listed twice", result.back());
    seen[result.back()] = true;
  }
  return result;
}

std::vector<int> axes_from(int first, int rank) {
  std::vector<int> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value channels_first(Value x) { return transpose(x, channels_first_order(x.rank())); }

Value channels_last(Value x) { return transpose(x, inverse_order(channels_first_order(x.rank()))); }

Value transpose_matrices(Value x) {
  std::vector<int> order = identity_order(x.rank());
  std::swap(order.end()[-2], order.back());
  return transpose(x, order);
}

}  // namespace ferrule
