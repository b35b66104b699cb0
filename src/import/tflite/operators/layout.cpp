// Operators that rearrange all of their inputs' elements.
#include <algorithm>

#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

Extents list_of(const flatbuffers::Vector<int32_t>* list) {
  if (list != nullptr && list->size() > kMaxRank)
    fail("it lists {} axes, but the limit is {}", list->size(), kMaxRank);
  return list != nullptr ? Extents(list->begin(), list->end()) : Extents();
}

/// The target is the second input if that is a vector, and otherwise an option.
Shape reshape_target(const Node& node) {
  if (node.has_input(1) && node.input(1).rank() == 1) return node.sizes(1, "shape");
  const Extents listed = list_of(node.options<schema::ReshapeOptions>().new_shape());
  return listed == Extents{0} ? Shape() : shape_of(listed);  // Early converters spelt a scalar so.
}

Value reshape_to(const Node& node) {
  const Value x = node.input(0);
  Shape shape = reshape_target(node);
  if (shape.size() > kMaxRank)
    fail("its shape has {} dimensions, but the limit is {}", shape.size(), kMaxRank);
  const std::string complaint = fmt::format("a tensor of shape {} cannot be reshaped to {}",
                                            to_string(x.shape()), spell_known(shape));
  const auto open = std::ranges::find(shape, Sym(-1));
  const bool has_open = open != shape.end();
  if (has_open) *open = 1;
  require(node.graph(), shape, complaint);
  for (Sym& extent : shape) extent = shortened(node.graph(), extent);
  require_within_limit(node.graph(), shape);
  if (has_open) *open = shortened(node.graph(), inferred_extent(x.shape(), shape));
  require_equal(node.graph(), {product(shape)}, {product(x.shape())}, complaint);
  return reshape(x, shape);
}

Value squeeze(const Node& node) {
  Value x = node.input(0);
  std::vector<bool> drops(x.rank());
  const Extents listed = list_of(node.options<schema::SqueezeOptions>().squeeze_dims());
  for (const int64_t axis : listed) drops[resolve_axis(axis, x.rank())] = true;
  if (listed.empty() && !is_static(x.shape()))
    fail("it lists no axes, so its input's shape must be fixed");
  for (int axis = x.rank(); axis-- > 0;) {
    if (listed.empty() ? x.extent(axis) == 1 : drops[axis]) x = without_axis(x, axis);
  }
  return x;
}

Value expand_dims(const Node& node) {
  const Value x = node.input(0);
  return with_axis(x, node.axis(1, x.rank() + 1));
}

Value permute(const Node& node) {
  const Value x = node.input(0);
  std::vector<int> order;
  for (const int64_t axis : node.integers(1, "permutation"))
    order.push_back(resolve_axis(axis, x.rank()));
  return transpose(x, order);
}

/// A part of a concatenation or a stack, in the encoding of the whole.
Value part_of(const Node& node, int position) {
  const Value x = node.input(position);
  const Quantization& own = node.input_tensor(position).quantization;
  const Quantization& whole = node.output_tensor().quantization;
  if (!node.is_quantized(position) ||
      (own.scales == whole.scales && own.zero_points == whole.zero_points))
    return x;
  const Encoding input = node.input_encoding(position);
  const Encoding output = node.output_encoding();
  if (input.dtype != DType::U8)
    fail("its input '{}' must have the scale and the zero point of its output",
         node.input_tensor(position).name);
  const float factor = input.scale * (1 / output.scale);
  const float offset = static_cast<float>(-input.zero_point) * factor;
  return encode(nearest_integer(cast(x, DType::F32) * factor + offset), output);
}

Value concatenate(const Node& node) {
  const auto& options = node.options<schema::ConcatenationOptions>();
  if (options.fused_activation_function() != 0) fail("a fused activation is not supported here");
  std::vector<Value> parts;
  parts.reserve(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) parts.push_back(part_of(node, i));
  return concat(parts, resolve_axis(options.axis(), node.input(0).rank()));
}

Value pack(const Node& node) {
  const int axis =
      resolve_axis(node.options<schema::PackOptions>().axis(), node.input(0).rank() + 1);
  std::vector<Value> parts;
  for (int i = 0; i < node.input_count(); ++i) {
    require_rank(node.input(i), node.input(0).rank(), "input");
    parts.push_back(with_axis(part_of(node, i), axis));
  }
  return concat(parts, axis);
}

std::vector<Value> pieces_of(const Node& node, Value x, int axis, const Shape& lengths) {
  Sym total = 0;
  for (const Sym& length : lengths) total += length;
  const std::string complaint =
      fmt::format("an axis of {} cannot be split into {}", x.extent(axis), spell_known(lengths));
  require(node.graph(), lengths, complaint);
  require_equal(node.graph(), {total}, {x.extent(axis)}, complaint);
  std::vector<Value> pieces;
  Sym begin = 0;
  for (const Sym& length : lengths) {
    pieces.push_back(slice(x, axis, begin, shortened(node.graph(), length)));
    begin += length;
  }
  return pieces;
}

Outputs unpack(const Node& node) {
  const Value x = node.input(0);
  const int axis = resolve_axis(node.options<schema::UnpackOptions>().axis(), x.rank());
  std::vector<Value> pieces = pieces_of(node, x, axis, Shape(node.output_count(), 1));
  for (Value& piece : pieces) piece = without_axis(piece, axis);
  return pieces;
}

Outputs split_evenly(const Node& node) {
  const Value x = node.input(1);
  const int axis = node.axis(0, x.rank());
  const Sym length = even_share(node.graph(), x.extent(axis), node.output_count(),
                                fmt::format("an axis of {} cannot be split into {} equal parts",
                                            x.extent(axis), node.output_count()));
  return pieces_of(node, x, axis, Shape(node.output_count(), length));
}

/// One length may be -1, for the rest.
Outputs split_by_lengths(const Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(2, x.rank());
  Shape lengths = node.sizes(1, "list of lengths", node.output_count());
  if (const auto open = std::ranges::find(lengths, Sym(-1)); open != lengths.end()) {
    Sym rest = x.extent(axis) - 1;
    for (const Sym& length : lengths) rest = rest - length;
    *open = rest;
  }
  return pieces_of(node, x, axis, lengths);
}

Value tile(const Node& node) {
  const Value x = node.input(0);
  Shape shape = node.extents(1, "list of repeats", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] *= x.extent(axis);
  require_within_limit(node.graph(), shape);
  Indices indices = axes_of(shape);
  for (int axis = 0; axis < x.rank(); ++axis)
    indices[axis] = indices[axis] % max(x.extent(axis), 1);
  return view(x, shape, indices);
}

Value broadcast(const Node& node) { return broadcast_to(node.input(0), node.extents(1, "shape")); }

int64_t checked_block(int64_t size) {
  constexpr int64_t kMaxBlock = 1 << 16;
  if (size < 1 || size > kMaxBlock)
    fail("its block size is {}, but must be from 1 to {}", size, kMaxBlock);
  return size;
}

Sym blocks_in(const Node& node, const Sym& extent, int64_t block) {
  return even_share(
      node.graph(), extent, block,
      fmt::format("an extent of {} is not a multiple of the block's {}", extent, block));
}

Value depth_to_space(const Node& node) {
  const Value x = node.input(0);
  require_rank(x, 4, "input");
  const int64_t block = checked_block(node.options<schema::DepthToSpaceOptions>().block_size());
  const Sym depth = blocks_in(node, x.extent(3), block * block);
  const Value blocks = reshape(x, {x.extent(0), x.extent(1), x.extent(2), block, block, depth});
  return reshape(transpose(blocks, {0, 1, 3, 2, 4, 5}),
                 {x.extent(0), x.extent(1) * block, x.extent(2) * block, depth});
}

Value space_to_depth(const Node& node) {
  const Value x = node.input(0);
  require_rank(x, 4, "input");
  const int64_t block = checked_block(node.options<schema::SpaceToDepthOptions>().block_size());
  const Sym height = blocks_in(node, x.extent(1), block);
  const Sym width = blocks_in(node, x.extent(2), block);
  const Value blocks = reshape(x, {x.extent(0), height, block, width, block, x.extent(3)});
  return reshape(transpose(blocks, {0, 1, 3, 2, 4, 5}),
                 {x.extent(0), height, width, x.extent(3) * block * block});
}

/// The operands of the two operators that trade a batch for space.
struct Blocks {
  explicit Blocks(const Node& node)
      : shape(shape_of(node.integers(1, "block shape"))),
        before(node.input(0).rank(), 0),
        after(before) {
    if (shape.empty() || shape.size() > 2)
      fail("its block has {} axes, but must have 1 or 2", shape.size());
    require_rank(node.input(0), static_cast<int>(shape.size()) + 2, "input");
    const Shape edges = node.sizes(2, "list of edges", 2 * shape.size());
    require(node.graph(), edges,
            fmt::format("its edges {} must not be negative", spell_known(edges)));
    for (size_t i = 0; i < shape.size(); ++i) {
      checked_block(shape[i].value());
      before[i + 1] = edges[2 * i];
      after[i + 1] = edges[2 * i + 1];
    }
  }

  Shape shape;
  Shape before;
  Shape after;
};

Value space_to_batch(const Node& node) {
  const Blocks blocks(node);
  const Value x = pad(node.input(0), blocks.before, blocks.after, padding_of(node));
  Shape shape = with_extent(x.shape(), 0, x.extent(0) * product(blocks.shape));
  for (size_t i = 0; i < blocks.shape.size(); ++i)
    shape[i + 1] = shortened(node.graph(), blocks_in(node, shape[i + 1], blocks.shape[i].value()));
  require_within_limit(node.graph(), shape);
  Indices indices = axes_of(shape);
  const Indices place = unflatten(indices[0], joined(blocks.shape, {x.extent(0)}));
  indices[0] = place.back();
  for (size_t i = 0; i < blocks.shape.size(); ++i)
    indices[i + 1] = indices[i + 1] * blocks.shape[i] + place[i];
  return view(x, shape, indices);
}

Value batch_to_space(const Node& node) {
  const Blocks blocks(node);
  const Value x = node.input(0);
  Shape shape =
      with_extent(x.shape(), 0, blocks_in(node, x.extent(0), product(blocks.shape).value()));
  for (size_t i = 1; i <= blocks.shape.size(); ++i) {
    const Sym extent = shape[i] * blocks.shape[i - 1] - blocks.before[i] - blocks.after[i];
    require(node.graph(), {extent}, fmt::format("it crops more than all of axis {}", i));
    shape[i] = shortened(node.graph(), extent);
  }
  Indices indices = axes_of(shape);
  Indices place;
  for (size_t i = 1; i <= blocks.shape.size(); ++i) {
    const Sym position = indices[i] + blocks.before[i];
    place.push_back(position % blocks.shape[i - 1]);
    indices[i] = position / blocks.shape[i - 1];
  }
  indices[0] = flatten(place, blocks.shape) * shape[0] + indices[0];
  return view(x, shape, indices);
}

}  // namespace

Family layout_operators() {
  return {
      {"BATCH_TO_SPACE_ND", batch_to_space},
      {"BROADCAST_TO", broadcast},
      {"CONCATENATION", concatenate},
      {"DEPTH_TO_SPACE", depth_to_space},
      {"EXPAND_DIMS", expand_dims},
      {"PACK", pack},
      {"RESHAPE", reshape_to},
      {"SPACE_TO_BATCH_ND", space_to_batch},
      {"SPACE_TO_DEPTH", space_to_depth},
      {"SPLIT", split_evenly},
      {"SPLIT_V", split_by_lengths},
      {"SQUEEZE", squeeze},
      {"TILE", tile},
      {"TRANSPOSE", permute},
      {"UNPACK", unpack},
  };
}

}  // namespace ferrule::tflite
