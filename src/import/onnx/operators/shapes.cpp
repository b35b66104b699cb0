// Operators that rearrange, join and split whole tensors.
#include <algorithm>
#include <numeric>

#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

Value identity(const Node& node) { return node.any_input(0); }

/// Whether a number in a shape is never negative: by its form, by an earlier check, or because it
/// is the product of some neighbouring extents of `x`.
bool is_natural(const Sym& number, Value x) {
  for (int first = 0; first < x.rank(); ++first) {
    Sym run = 1;
    for (int last = first; last < x.rank(); ++last) {
      run *= x.extent(last);
      if (run == number) return true;
    }
  }
  return holds(x.graph(), number);
}

/// What a number in a shape stands for, given that 0 means "as in the input".
Sym with_zero_resolved(Value x, int axis, const Sym& number, const std::string& complaint) {
  Graph& graph = x.graph();
  if (holds(graph, number - 1)) return number;
  if (axis >= x.rank()) {
    require(graph, {number - 1}, complaint);
    return number;
  }
  const Sym& own = x.extent(axis);
  if (number == 0 || number == own) return own;
  if (product(x.shape()) % number == 0) {
    // This is one of the input's sizes, which has only moved. Keeping its name keeps later kernels
    // simple, at the price of refusing an empty input for which the rule would copy another size.
    require(graph, {min(number, 1) - min(own, 1)}, complaint);
    return number;
  }
  return name_size(graph, "extent", number + (1 - is_positive(number)) * own);
}

Value reshape_to(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  Shape shape = node.opset() < 5 ? shape_of(node.integers("shape")) : node.known_sizes(1, "shape");
  if (shape.size() > kMaxRank) {
    reject("its shape has {} dimensions, but the limit is {}", shape.size(), kMaxRank);
  }
  const std::string complaint = fmt::format("a tensor of shape {} cannot be reshaped to {}",
                                            to_string(x.shape()), spell_known(shape));
  const bool keeps_zeros = node.flag("allowzero");

  // An extent that is left open, by -1, counts as 1 for now.
  std::vector<Sym> is_open(shape.size());
  Sym open = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Sym& extent = shape[axis];
    if (!is_natural(extent, x)) {
      require(graph, {extent + 1}, complaint);
      open += is_open[axis] = is_positive(-extent);
      extent = name_size(graph, "extent", distance(extent, 0));
    }
    if (!keeps_zeros) extent = with_zero_resolved(x, axis, extent, complaint);
  }
  require(graph, {1 - open}, complaint);
  require_within_limit(graph, shape);

  if (const auto known = std::ranges::find(is_open, Sym(1)); known != is_open.end()) {
    shape[known - is_open.begin()] = shortened(graph, inferred_extent(x.shape(), shape));
  } else if (open != 0) {
    require(graph, {product(shape) - open}, complaint);
    const Sym inferred = name_size(graph, "extent", product(x.shape()) / max(product(shape), 1));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_open[axis] != 0)
        shape[axis] = name_size(graph, "extent", shape[axis] + is_open[axis] * (inferred - 1));
    }
  }
  require_equal(graph, {product(shape)}, {product(x.shape())}, complaint);
  return reshape(x, shape);
}

Value flatten_at(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const std::span<const Sym> shape = x.shape();
  const int rows = axis == x.rank() ? x.rank() : resolve_axis(axis, x.rank());
  return reshape(x, {product(shape.first(rows)), product(shape.subspan(rows))});
}

std::vector<int> axes_of_one(const Node& node, Value x) {
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Sym differs = is_positive(distance(x.extent(axis), 1));
    if (!node.decide_if_cheap(differs).value_or(true)) {
      axes.push_back(axis);
    } else if (!x.extent(axis).is_constant()) {
      require(node.graph(), {differs - 1},
              fmt::format("it lists no axes, so axis {} of the shape {} must not be 1", axis,
                          to_string(x.shape())));
    }
  }
  return axes;
}

Value squeeze(const Node& node) {
  const Value x = node.input(0);
  const auto listed = node.moved_integers("axes", 13, 1).value_or(std::vector<int64_t>{});
  const std::vector<int> axes =
      listed.empty() ? axes_of_one(node, x) : resolve_axes(listed, x.rank());
  Shape shape;
  Indices indices(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      indices[axis] = Sym::axis(static_cast<int>(shape.size()), x.extent(axis));
      shape.push_back(x.extent(axis));
    } else if (x.extent(axis) != 1) {
      require_equal(node.graph(), {x.extent(axis)}, {1},
                    fmt::format("axis {} of the shape {} is not 1", axis, to_string(x.shape())));
    }
  }
  return view(x, shape, indices);
}

Value unsqueeze(const Node& node) {
  const Value x = node.input(0);
  const auto listed = node.moved_integers("axes", 13, 1);
  if (!listed) fail("its axes are missing");
  std::vector<int> axes = resolve_axes(*listed, x.rank() + static_cast<int>(listed->size()));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value permute(const Node& node) {
  const Value x = node.input(0);
  if (node.has("perm")) return transpose(x, resolve_axes(node.integers("perm"), x.rank()));
  const std::vector<int> order = identity_order(x.rank());
  return transpose(x, {order.rbegin(), order.rend()});
}

Value expand(const Node& node) {
  const Value x = node.input(0);
  const Shape shape = broadcast_shapes(node.graph(), x.shape(), node.known_shape(1, "shape"));
  require_within_limit(node.graph(), shape);
  return broadcast_to(x, shape);
}

Value tile(const Node& node) {
  const Value x = node.input(0);
  Shape shape = node.known_shape(1, "repeats", x.rank());
  require_within_limit(node.graph(), joined(shape, x.shape()));
  Indices indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] *= x.extent(axis);
    indices.push_back(x.extent(axis) == 0 ? 0 : Sym::axis(axis, shape[axis]) % x.extent(axis));
  }
  return view(x, shape, indices);
}

Value join(const Node& node) {
  const int64_t axis = node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis");
  return concat(node.inputs(), resolve_axis(axis, node.input(0).rank()));
}

Shape split_lengths(const Node& node, const Sym& extent) {
  const int count = node.output_count();
  if (count == 0 || node.integer("num_outputs", count) != count) {
    fail("it has {} outputs, but 'num_outputs' is {}", count, node.integer("num_outputs", 1));
  }
  Shape lengths;
  if (node.opset() < 13) {
    lengths = shape_of(node.integers("split", {}));
  } else if (node.has_input(1) && !is_empty(node.input(1).shape())) {
    lengths = node.known_sizes(1, "split", count);
  }
  if (!lengths.empty()) return lengths;

  // From opset 18 the last part may be shorter than the others.
  if (node.opset() < 18) {
    return Shape(count, even_share(node.graph(), extent, count,
                                   fmt::format("an axis of {} cannot be split into {} equal parts",
                                               extent, count)));
  }
  lengths.assign(count, ceil_div(extent, count));
  lengths.back() = extent - lengths.front() * (count - 1);
  return lengths;
}

Outputs split(const Node& node) {
  const Value x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), x.rank());
  const Shape lengths = split_lengths(node, x.extent(axis));
  require_length(lengths.size(), node.output_count(), "split");
  const Sym total = std::accumulate(lengths.begin(), lengths.end(), Sym(0));
  require(
      node.graph(), joined(lengths, {total - x.extent(axis), x.extent(axis) - total}),
      fmt::format("an axis of {} cannot be split into {}", x.extent(axis), spell_known(lengths)));
  std::vector<Value> parts;
  Sym start = 0;
  for (const Sym& length : lengths) {
    parts.push_back(slice(x, axis, start, shortened(node.graph(), length)));
    start = shortened(node.graph(), start + parts.back().extent(axis));
  }
  return parts;
}

Sym block_size(const Node& node) {
  require_rank(node.input(0), 4, "input");
  const int64_t size = node.integer("blocksize");
  if (size < 1) reject("the attribute 'blocksize' must be positive, not {}", size);
  return size;
}

/// Whether a channel's number has its place in the block as the high digits.
bool is_block_major(const Node& node) { return node.choice("mode", {"DCR", "CRD"}) == "DCR"; }

Value depth_to_space(const Node& node) {
  const Value x = node.input(0);
  const Sym block = block_size(node);
  const Sym depth = x.extent(1) / (block * block);
  require(node.graph(), {-(x.extent(1) % (block * block))},
          fmt::format("{} channels do not fill blocks of {} by {}", x.extent(1), block, block));
  const Shape shape{x.extent(0), depth, x.extent(2) * block, x.extent(3) * block};
  const Indices i = axes_of(shape);
  const Sym place = i[2] % block * block + i[3] % block;
  const Sym channel = is_block_major(node) ? place * depth + i[1] : i[1] * block * block + place;
  return view(x, shape, {i[0], channel, i[2] / block, i[3] / block});
}

Value space_to_depth(const Node& node) {
  const Value x = node.input(0);
  const Sym block = block_size(node);
  require(node.graph(), {-(x.extent(2) % block), -(x.extent(3) % block)},
          fmt::format("the shape {} cannot be cut into blocks of {} by {}", to_string(x.shape()),
                      block, block));
  const Sym rows = x.extent(2) / block;
  const Sym columns = x.extent(3) / block;
  const Value blocks = reshape(x, {x.extent(0), x.extent(1), rows, block, columns, block});
  const auto order =
      is_block_major(node) ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order),
                 {x.extent(0), x.extent(1) * block * block, rows, columns});
}

}  // namespace

Family shape_operators() {
  return {
      {"Concat", join},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", flatten_at},
      {"Identity", identity},
      {"Reshape", reshape_to},
      {"SpaceToDepth", space_to_depth},
      {"Split", split},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", permute},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace ferrule::onnx
