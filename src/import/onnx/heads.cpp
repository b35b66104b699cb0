#include "import/onnx/heads.hpp"

#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"

namespace ferrule::onnx {
namespace {

Value swap_heads_and_steps(Value x) { return transpose(x, {0, 2, 1, 3}); }

/// Keys or values with each head repeated for the query heads that share it.
Value for_each_query_head(Value x, const Sym& heads) {
  if (x.extent(1) == heads) return x;
  const Sym group =
      even_share(x.graph(), heads, x.extent(1),
                 fmt::format("{} query heads cannot share {} key heads", heads, x.extent(1)));
  const Shape shape = with_extent(x.shape(), 1, heads);
  Indices indices = axes_of(shape);
  indices[1] = indices[1] / max(group, 1);
  return view(x, shape, indices);
}

}  // namespace

Value split_heads(Value x, int64_t count, std::string_view role) {
  require_rank(x, 3, role);
  const Sym depth = even_share(x.graph(), x.extent(2), count,
                               fmt::format("its {} of shape {} cannot be split into {} heads", role,
                                           to_string(x.shape()), count));
  return swap_heads_and_steps(reshape(x, {x.extent(0), x.extent(1), count, depth}));
}

Value merge_heads(Value x) {
  return reshape(swap_heads_and_steps(x), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Value after_past(const Node& node, int position, std::string_view role, Value fresh) {
  if (!node.has_input(position)) return fresh;
  const Value past = node.input(position);
  require_rank(past, 4, role);
  return concat({shaped_as(past, with_extent(fresh.shape(), 2, past.extent(2)), role), fresh}, 2);
}

Value scores_of(Value queries, Value keys, std::optional<float> scale) {
  const Value factor =
      scale ? scalar_like(queries, *scale) : 1 / sqrt(size_like(queries, queries.extent(3)));
  return matmul(queries, transpose(for_each_query_head(keys, queries.extent(1)), {0, 1, 3, 2})) *
         factor;
}

Value mix(Value weights, Value values) {
  return matmul(weights, for_each_query_head(cast(values, weights.dtype()), weights.extent(1)));
}

Sym rotated_pairs(Value x, const Sym& rotated) {
  const Sym& depth = x.extent(3);
  const Sym count = rotated == 0 ? depth : rotated;
  const std::string complaint =
      fmt::format("{} elements of a head of {} cannot be rotated in pairs", count, depth);
  require(x.graph(), {count}, complaint);
  require(x.graph(), {depth - count}, complaint);
  return even_share(x.graph(), count, 2, complaint);
}

Value rotate(Value x, Value cosine, Value sine, bool interleaved) {
  const Sym& pairs = cosine.extent(3);
  const int64_t step = interleaved ? 2 : 1;
  const Value real = slice(x, 3, 0, pairs, step);
  const Value imaginary = slice(x, 3, interleaved ? 1 : pairs, pairs, step);
  std::vector<Value> parts{real * cosine - imaginary * sine, real * sine + imaginary * cosine};
  if (interleaved) {
    for (Value& part : parts) part = with_axis(part, part.rank());
    parts = {reshape(concat(parts, 4), with_extent(x.shape(), 3, pairs * 2))};
  }
  if (pairs * 2 != x.extent(3)) parts.push_back(slice(x, 3, pairs * 2, x.extent(3) - pairs * 2));
  return concat(parts, 3);
}

}  // namespace ferrule::onnx
