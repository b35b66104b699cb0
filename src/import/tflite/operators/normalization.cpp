// Softmax and the norms, which are all along the last axis.
#include <algorithm>
#include <cmath>

#include "graph/layers.hpp"
#include "import/tflite/fixed_functions.hpp"
#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

std::vector<int> last_axis(Value x) { return {resolve_axis(-1, x.rank())}; }

/// In Q0, the exponential of each element's distance below the greatest of its row.
Value fixed_powers(const Node& node, double beta) {
  constexpr int kFractionBits = 26;
  constexpr int64_t kLargestDistance = int64_t{31} << kFractionBits;
  const double factor = std::ldexp(beta * node.input_encoding().scale, kFractionBits);
  if (!(factor > 1)) fail("its beta {} is too small for its input's scale", beta);
  // From 2^30 up, a distance of 1 is already too far to count.
  const Multiplier multiplier = factor < 0x1p30 ? to_multiplier(factor) : Multiplier{0, 31};
  const Value x = cast(node.input(0), DType::I32);
  const Value distances = cast(reduce(Op::Max, x, last_axis(x), true) - x, DType::U8);
  return tabulate(distances, [&](int32_t distance) {
    const bool counts = distance <= kLargestDistance >> multiplier.exponent;
    return counts ? fixed_exp(rescale(int32(-distance), multiplier)) : int32(0);
  });
}

/// The result's steps are those that spread [0, 1] over its type, whatever its scale says.
Value quantized_softmax(const Node& node, double beta) {
  constexpr int kSumBits = 12;
  Encoding output = encoding_of(node.output_tensor());
  const int bits = 8 * size_of(output.dtype);
  if (output.zero_point != output.lowest() || std::abs(std::ldexp(output.scale, bits) - 1) > 0.01) {
    fail("its output has the scale {} and the zero point {}, but must have 1/{} and {}",
         output.scale, output.zero_point, 1 << bits, output.lowest());
  }
  const Value powers = fixed_powers(node, beta);
  const Value terms = map(
      {powers}, [](std::span<const Expr> at) { return shift_rounding(at[0], int32(kSumBits)); });
  // A row of 2^12 terms could overflow. Its shares are all 0 long before that.
  const bool may_overflow = terms.shape().back().highest() >= 1 << kSumBits;
  Value sums =
      reduce(Op::Add, may_overflow ? cast(terms, DType::I64) : terms, last_axis(terms), true);
  if (may_overflow) sums = cast(minimum(sums, INT32_MAX), DType::I32);
  const Value inverses = map({sums}, [](std::span<const Expr> at) {
    return fixed_reciprocal(at[0], kSumBits).significand;
  });
  const Value shifts = map({sums}, [&](std::span<const Expr> at) {
    return int32(31 - bits) - fixed_reciprocal(at[0], kSumBits).exponent;
  });
  return encode(map({powers, inverses, shifts},
                    [](std::span<const Expr> at) {
                      const Expr share = shift_rounding(multiply_high(at[0], at[1]), at[2]);
                      return select(less(int32(31), at[2]), int32(0), share);
                    }),
                output);
}

Value softmax_of(const Node& node) {
  const double beta = node.options<schema::SoftmaxOptions>().beta();
  if (node.is_quantized()) return quantized_softmax(node, beta);
  const Value x = node.float_input(0);
  return softmax(beta == 1 ? x : x * beta, last_axis(x));
}

Value log_softmax_of(const Node& node) {
  const Value x = node.float_input(0);
  return log_softmax(x, last_axis(x));
}

Value quantized_l2_normalization(const Node& node) {
  constexpr int kFractionBits = 7;
  const Encoding output = node.output_encoding();
  if (output.scale != 1. / (1 << kFractionBits) || output.zero_point != output.lowest() + 128) {
    fail("its output has the scale {} and the zero point {}, but must have 1/128 and {}",
         output.scale, output.zero_point, output.lowest() + 128);
  }
  const Value x = node.centered_input(0);
  const Value sums = reduce(Op::Add, x * x, last_axis(x), true);
  const auto part = [&](Expr Scaled::* member) {
    return map({sums}, [&](std::span<const Expr> at) { return fixed_inverse_root(at[0]).*member; });
  };
  // The two types' kernels differ in whether they shift before they round.
  const Expr early = int32(output.dtype == DType::U8 ? kFractionBits : 0);
  return encode(map({x, part(&Scaled::significand), part(&Scaled::exponent)},
                    [&](std::span<const Expr> at) {
                      return rescale(at[0] << early, at[1], at[2] + int32(kFractionBits) - early);
                    }),
                output);
}

Value l2_normalization(const Node& node) {
  constexpr double kLeastNorm = 1e-6;
  if (node.options<schema::L2NormOptions>().fused_activation_function() != 0)
    fail("a fused activation is not supported here");
  if (node.is_quantized()) return quantized_l2_normalization(node);
  const Value x = node.float_input(0);
  return x / maximum(sqrt(reduce(Op::Add, x * x, last_axis(x), true)), kLeastNorm);
}

Value local_response_normalization(const Node& node) {
  const auto& options = node.options<schema::LocalResponseNormalizationOptions>();
  const Value x = node.float_input(0);
  require_rank(x, 4, "input");
  if (options.radius() < 0) fail("its radius {} is negative", options.radius());
  const int64_t radius = std::min<int64_t>(options.radius(), x.extent(3).highest());
  const Value sums =
      pool(Op::Add, x * x, {{.outputs = x.extent(3), .taps = 2 * radius + 1, .padding = radius}});
  return x * pow(options.bias() + options.alpha() * sums, -options.beta());
}

}  // namespace

Family normalization_operators() {
  return {
      {"L2_NORMALIZATION", l2_normalization},
      {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
      {"LOG_SOFTMAX", log_softmax_of},
      {"SOFTMAX", softmax_of},
  };
}

}  // namespace ferrule::tflite
