// The layers that the GPU's tests are made of.
#pragma once

#include "graph/layers.hpp"
#include "tests/gpu/examples.hpp"

namespace ferrule::harness {

inline Values product_of(const Values& x) { return {matmul(x[0], x[1])}; }

inline Values half_product_of(const Values& x) {
  return {matmul(cast(x[0], DType::F32), cast(x[1], DType::F32))};
}

inline Values last_softmax(const Values& x) { return {softmax(x[0], {x[0].rank() - 1})}; }

inline Values layer_norm(const Values& x) {
  const Value centred = x[0] - mean(x[0], {x[0].rank() - 1}, true);
  return {centred / sqrt(mean(centred * centred, {x[0].rank() - 1}, true) + 1e-5) * x[1]};
}

/// Queries, keys and values are [heads, length, width], and a mask may follow.
inline Values attention(const Values& x) {
  const Value scores = matmul(x[0], transpose(x[1], {0, 2, 1})) * 0.25;
  return {matmul(softmax(x.size() > 3 ? scores + x[3] : scores, {2}), x[2])};
}

inline std::vector<DType> arithmetic_types() {
  using enum DType;
  return {Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64};
}

/// Each operator that the printer spells on the type of three matrices, and each reduction and
/// cast.
inline Values every_operator(const Values& x) {
  const DType dtype = x[0].dtype();
  Values results;
  for (int code = 0; code <= static_cast<int>(Op::MulAdd); ++code) {
    const auto op = static_cast<Op>(code);
    const bool is_spelt = (op < Op::Exp || op > Op::Bitcast) && op != Op::Pow && op != Op::Select;
    if (is_spelt && accepts(op, dtype))
      results.push_back(apply(op, Values(x.begin(), x.begin() + arity(op))));
  }
  for (const Op op : {Op::Add, Op::Max}) {
    if (accepts(op, dtype)) results.push_back(reduce(op, x[1], {1}, false));
  }
  for (const DType other : joined(arithmetic_types(), {DType::F16})) {
    if (other != dtype) results.push_back(cast(x[2], other));
  }
  return results;
}

/// A convolution of constant weights, which keeps the image's size but for its stride.
inline Value same_convolution(Value x, int64_t filters, int64_t taps, int64_t stride = 1,
                              int64_t groups = 1) {
  std::vector<WindowAxis> window;
  for (int axis = 2; axis < 4; ++axis)
    window.push_back({ceil_div(x.extent(axis), stride), taps, stride, 1, taps / 2});
  const Array weights =
      CaseBuilder(1).array(x.dtype(), {filters, x.extent(1) / groups, taps, taps}, {-0.2, 0.2});
  return convolve(x, constant(x.graph(), weights), window, groups);
}

}  // namespace ferrule::harness
