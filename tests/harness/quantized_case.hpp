// Products of quantised tensors, with every kind of zero point.
#pragma once

#include <algorithm>

#include "graph/quantized.hpp"
#include "support/dot_product.hpp"
#include "tests/harness/case_builder.hpp"

namespace ferrule::harness {

/// Steps from all over a type's range, or only from its two ends.
inline Array steps_of(Random& random, DType type, const Shape& shape, bool is_extreme = false) {
  const int64_t low = Scalar::lowest(type).as_integer();
  const int64_t high = Scalar::highest(type).as_integer();
  const Array steps(type, extents_of(shape));
  for (int64_t i = 0; i < steps.size(); ++i) {
    const int64_t step = is_extreme ? random.one_of({low, high}) : random.between(low, high);
    set_element(steps, i, Scalar::integer(type, step));
  }
  return steps;
}

class QuantizedCase : public CaseBuilder {
 public:
  using CaseBuilder::CaseBuilder;

  DType byte_type() { return random().one_of({DType::I8, DType::U8}); }

  /// A constant or an input, with a zero point that is absent, single, or one for each index along
  /// `axis`.
  Value factor(const Shape& shape, bool is_weight, std::optional<int> axis = {}) {
    const DType type = byte_type();
    const bool is_extreme = random().one_in(4);
    const Array values = steps_of(random(), type, shape, is_extreme);
    if (is_weight && type == DType::I8 && random().one_in(2)) {
      // These are small enough for x86's products of bytes, or only just too large.
      const int most = kSmallWeight + (random().one_in(4) ? 1 : 0);
      for (int8_t& weight : values.elements<int8_t>())
        weight = static_cast<int8_t>(std::clamp<int>(weight, -most, most));
      return centred(weights(values), std::nullopt);
    }
    const Value steps = is_weight ? weights(values) : input(values);
    if (random().one_in(3)) return centred(steps, std::nullopt);
    if (!axis || random().one_in(2)) return centred(steps, weights(steps_of(random(), type, {})));
    const Value zeros = weights(steps_of(random(), type, {shape[*axis]}));
    return centred(steps, along_axis(zeros, *axis, steps.rank()));
  }

  Value convolution() {
    const int spatial = random().one_of({1, 2, 2, 2});
    const int64_t groups = random().one_of({1, 1, 1, 2, 11});
    const int64_t depth = random().one_of({1, 1, 2, 3, 4, 7, 16, 33});
    const int64_t filters = groups * random().one_of({1, 1, 2, 5, 8, 16, 17, 41});
    Shape shape{random().one_of({1, 1, 2}), groups * depth};
    for (int axis = 0; axis < spatial; ++axis) shape.emplace_back(random().between(1, 13));
    Value x = factor(shape, false);
    if (random().one_in(2)) {
      std::vector<int> order = identity_order(x.rank());
      std::ranges::rotate(order, order.begin() + 1);
      std::swap(order.front(), order.back());
      x = transpose(factor(select_items(shape, order), false), inverse_order(order));
    }
    const std::vector<WindowAxis> taps = window(x, spatial);
    Shape filter{filters, depth};
    for (const WindowAxis& axis : taps) filter.push_back(axis.taps);
    return convolve(x, factor(filter, true, 0), taps, groups);
  }

  Value matrix_product() {
    const int64_t rows = random().one_of({1, 2, 5, 7, 49, 100});
    const int64_t terms = random().one_of({1, 2, 3, 5, 8, 31, 64, rows < 10 ? 3000 : 130});
    const int64_t columns = random().one_of({1, 3, 4, 9, 16, 35, 130});
    const bool is_batch = random().one_in(4);
    const Value a = random().one_in(4) ? transpose(factor({terms, rows}, false, 1), {1, 0})
                                       : factor({2, rows, terms}, random().one_in(8), 1);
    return matmul(
        a, is_batch ? factor({2, terms, columns}, false, 2) : factor({terms, columns}, true, 1));
  }

  Value sums() { return random().one_in(2) ? convolution() : matrix_product(); }

  /// Weights whose scales are for blocks along the sum.
  Value block_weights(DType type, int64_t terms, int64_t columns, int64_t block) {
    const Shape shape{terms, columns};
    const auto spread = [&](Array blocks) {
      const Indices axes = axes_of(shape);
      return view(constant(graph(), std::move(blocks)), shape, {axes[0] / block, axes[1]});
    };
    const Shape blocks{ceil_div(Sym(terms), block), columns};
    Value steps = cast(constant(graph(), steps_of(random(), type, shape)), DType::F32);
    if (random().one_in(2))
      steps = steps - cast(spread(steps_of(random(), type, blocks)), DType::F32);
    return steps * spread(array(DType::F32, blocks, {0.001, 0.002}));
  }
};

}  // namespace ferrule::harness
