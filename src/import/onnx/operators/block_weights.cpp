// Weights of a few bits, packed in bytes, with a scale and a zero point for each block.
#include "graph/quantized.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

constexpr int64_t kMaxBlock = 1 << 20;

int bits_of(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    reject("weights of {} bits are not supported; 2, 4 and 8 are", bits);
  return static_cast<int>(bits);
}

int64_t block_size(int64_t size) {
  if (size < 4 || size > kMaxBlock || size % 4 != 0)
    reject("the attribute 'block_size' must be a multiple of 4 up to {}, not {}", kMaxBlock, size);
  return size;
}

/// An operand that may be flattened in any way.
Value shaped(Value x, const Shape& shape, std::string_view role) {
  require_equal(x.graph(), {product(x.shape())}, {product(shape)},
                fmt::format("its {} have shape {}, but must have {}", role, to_string(x.shape()),
                            to_string(shape)));
  return reshape(x, shape);
}

Value unpacked(Value bytes, int bits, const Shape& shape, std::string_view role) {
  if (bytes.dtype() != DType::U8) reject("its {} are {}, not uint8", role, bytes.dtype());
  const int last = static_cast<int>(shape.size()) - 1;
  const Value rows = shaped(bytes, with_extent(shape, last, ceil_div(shape[last], 8 / bits)), role);
  return bits == 8 ? rows : unpack_bits(rows, last, bits, shape[last]);
}

/// A value for each block along `axis`, as one for each element of `shape`.
Value spread(Value blocks, const Shape& shape, int axis, int64_t block) {
  const Indices axes = axes_of(shape);
  return view(blocks, shape, with_extent(axes, axis, axes[axis] / block));
}

Value block_matrix_product(const Node& node) {
  node.ignore({"accuracy_level"});  // It permits less precision, and demands none.
  if (node.integer("weight_prepacked", 0) != 0)
    reject("weights that are prepacked for another engine are not supported");
  if (node.has_input(4)) reject("the input g_idx is not supported");
  const Value x = node.float_input(0);
  const int bits = bits_of(node);
  const int64_t block = block_size(node.integer("block_size"));
  const Extents extents{node.integer("N"), node.integer("K")};
  element_count(extents);
  const Shape shape = shape_of(extents);
  const Shape blocks{shape[0], ceil_div(shape[1], block)};
  const Shape padded{shape[0], blocks[1] * block};

  const auto real = [&](Value integers) { return cast(integers, x.dtype()); };
  Value zero = scalar_like(x, 1 << (bits - 1));
  if (node.has_input(3)) {
    const Value given = node.input(3);
    zero = spread(is_float(given.dtype()) ? shaped(given, blocks, "zero points")
                                          : real(unpacked(given, bits, blocks, "zero points")),
                  padded, 1, block);
  }
  const Value scale = spread(shaped(node.float_input(2), blocks, "scales"), padded, 1, block);
  const Value weights = (real(unpacked(node.input(1), bits, padded, "weights")) - zero) * scale;

  // The last block is made whole with zeros, so that all blocks are alike.
  require_rank_at_least(x, 1, "input");
  const int last = x.rank() - 1;
  const Value rows =
      conform(x, with_extent(x.shape(), last, shape[1]),
              fmt::format("its input has shape {}, but K is {}", to_string(x.shape()), shape[1]));
  const Shape none(x.rank());
  const Value sums = matmul(
      pad(rows, none, with_extent(none, last, padded[1] - shape[1]), Scalar::integer(x.dtype(), 0)),
      transpose(weights, {1, 0}));
  return node.has_input(5) ? sums + shaped(node.input(5), {shape[0]}, "biases") : sums;
}

Value block_gather(const Node& node) {
  const Value data = node.integer_input(0);
  require_rank_at_least(data, 1, "data");
  const bool is_packed = data.dtype() == DType::U8;
  const int bits = bits_of(node);
  const int64_t block = block_size(node.integer("block_size", 128));
  const int gathered = resolve_axis(node.integer("gather_axis", 0), data.rank());
  const int quantized = resolve_axis(node.integer("quantize_axis", 1), data.rank());
  Shape shape = data.shape();
  if (is_packed) shape.back() *= 8 / bits;
  const Shape blocks = with_extent(shape, quantized, ceil_div(shape[quantized], block));
  const Value scales = shaped(node.float_input(2), blocks, "scales");
  const DType type = widened(scales.dtype());
  if (is_packed && bits < 8 && gathered == data.rank() - 1)
    reject("gathering along the axis that is packed is not supported");

  // Rows are picked while they are still packed. One that is out of range gives zeros.
  const Value indices = cast(node.integer_input(1), DType::I64);
  const Value count = size_scalar(node.graph(), shape[gathered]);
  const Value is_inside = apply(Op::And, less_equal(-count, indices), less(indices, count));
  const Value picks = where(is_inside, where(less(indices, 0), indices + count, indices), 0);
  const Value steps = take(data, picks, gathered);
  const Shape result = with_extent(steps.shape(), steps.rank() - 1,
                                   is_packed && bits < 8 ? shape.back() : steps.shape().back());
  const auto real = [&](Value x, const Shape& wanted, std::string_view role) {
    return cast(is_packed ? unpacked(x, bits, wanted, role) : shaped(x, wanted, role), type);
  };
  const auto picked = [&](Value x) {
    if (quantized == gathered) return take(x, picks / static_cast<double>(block), gathered);
    const int axis = quantized < gathered ? quantized : quantized + indices.rank() - 1;
    return spread(take(x, picks, gathered), result, axis, block);
  };
  const Value zero =
      node.has_input(3)
          ? picked(real(node.input(3), blocks, "zero points"))
          : generate(node.graph(), {}, Scalar::integer(type, is_packed ? 1 << (bits - 1) : 0));
  const Shape after(data.rank() - 1 - gathered, 1);
  const Value rows = (real(steps, result, "data") - zero) * cast(picked(scales), type);
  return cast(where(reshape(is_inside, joined(indices.shape(), after)), rows, 0), scales.dtype());
}

}  // namespace

Family block_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", block_gather},
      {"com.microsoft.MatMulNBits", block_matrix_product},
  };
}

}  // namespace ferrule::onnx
