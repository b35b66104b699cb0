// Random tensors.
#include "graph/random.hpp"

#include <bit>

#include "graph/layers.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

using Distribution = Value (*)(const Node&, DType, const Shape&);

uint32_t seed_of(const Node& node) { return std::bit_cast<uint32_t>(node.real("seed", 0)); }

DType result_type(const Node& node, DType fallback) {
  return node.has("dtype") ? to_dtype(node.integer("dtype")) : fallback;
}

Value normal(const Node& node, DType dtype, const Shape& shape) {
  return random_normal(node.graph(), dtype, shape, seed_of(node)) * node.real("scale", 1) +
         node.real("mean", 0);
}

Value uniform(const Node& node, DType dtype, const Shape& shape) {
  const double low = node.real("low", 0);
  return random_uniform(node.graph(), dtype, shape, seed_of(node)) * (node.real("high", 1) - low) +
         low;
}

Value sample(const Node& node, Distribution distribution, DType fallback, const Shape& shape) {
  const DType dtype = result_type(node, fallback);
  if (!is_float(dtype)) reject("its result must hold floats, not {}", dtype);
  return cast(distribution(node, widened(dtype), shape), dtype);
}

auto with_stated_shape(Distribution distribution) {
  return [=](const Node& node) {
    const Extents shape = node.integers("shape");
    element_count(shape);
    return sample(node, distribution, DType::F32, shape_of(shape));
  };
}

auto like_input(Distribution distribution) {
  return [=](const Node& node) {
    return sample(node, distribution, node.input(0).dtype(), node.input(0).shape());
  };
}

Value bernoulli(const Node& node) {
  const DType dtype = node.float_input(0).dtype();
  const Value chance = cast(node.input(0), widened(dtype));
  const Value drawn = random_uniform(node.graph(), chance.dtype(), chance.shape(), seed_of(node));
  return cast(less(drawn, chance), result_type(node, dtype));
}

/// The greatest logit, once Gumbel's noise is added, is distributed as their softmax.
Value multinomial(const Node& node) {
  const Value logits = node.float_input(0);
  require_rank(logits, 2, "input");
  const int64_t count = node.integer("sample_size", 1);
  if (count < 0) reject("the attribute 'sample_size' must not be negative, but is {}", count);
  const DType dtype = result_type(node, DType::I32);
  if (!is_integer(dtype)) reject("its result must hold integers, not {}", dtype);
  const Shape shape{logits.extent(0), count, logits.extent(1)};
  const Value drawn = random_uniform(node.graph(), logits.dtype(), shape, seed_of(node));
  const Value noisy = reshape(logits, with_extent(shape, 1, 1)) - log(-log(maximum(drawn, 1e-30)));
  return cast(index_of_extreme(Op::Max, noisy, 2, false, Tie::First), dtype);
}

}  // namespace

Family random_operators() {
  return {
      {"Bernoulli", bernoulli},
      {"Multinomial", multinomial},
      {"RandomNormal", with_stated_shape(normal)},
      {"RandomNormalLike", like_input(normal)},
      {"RandomUniform", with_stated_shape(uniform)},
      {"RandomUniformLike", like_input(uniform)},
  };
}

}  // namespace ferrule::onnx
