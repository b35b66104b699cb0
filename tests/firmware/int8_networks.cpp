#include "tests/firmware/int8_networks.hpp"

#include <cmath>

#include "graph/layers.hpp"
#include "import/tflite/quantized.hpp"

namespace ferrule::harness {
namespace {

using Activation = Int8Network::Activation;

Value centred(const Activation& x) { return tflite::centered(x.steps, x.zero); }
Value channels_first(Value x) { return transpose(x, {0, 3, 1, 2}); }
Value channels_last(Value x) { return transpose(x, {0, 2, 3, 1}); }

}  // namespace

Activation Int8Network::image(int64_t height, int64_t width, int64_t channels) {
  const Value steps = input(steps_of(random(), DType::I8, {1, height, width, channels}));
  return {steps, static_cast<int32_t>(random().between(-128, 127))};
}

Value Int8Network::biased(Value sums) {
  const Array bias(DType::I32, {sums.shape().back().value()});
  for (int32_t& value : bias.elements<int32_t>()) {
    const int64_t most = random().one_in(50) ? INT32_MAX : 4000;
    value = static_cast<int32_t>(random().between(-most, most));
  }
  return sums + constant(graph(), bias);
}

/// Now and then a channel is dead, amplifies, or has a power of two and so many ties.
std::vector<double> Int8Network::factors(int64_t channels, int64_t terms) {
  const bool is_plain = !random().one_in(4);
  std::vector<double> all(random().one_in(4) ? 1 : channels);
  for (double& factor : all) {
    factor = random().real(0.003, 0.01) / std::sqrt(terms);
    if (is_plain) continue;
    if (random().one_in(3)) factor = std::ldexp(1, std::ilogb(factor));
    if (random().one_in(12)) factor = random().one_of({0., 1e-12, 0.3, 0.7, 1.9});
  }
  return all;
}

Activation Int8Network::encoded(Value steps) {
  const int32_t zero = random().one_in(2) ? -128 : static_cast<int32_t>(random().between(-60, 60));
  const int low = zero == -128 || random().one_in(4) ? 0 : -128 - zero;
  const int high = random().one_in(6) ? 50 : 127 - zero;
  return {cast(clamp(steps, low, high) + zero, DType::I8), zero};
}

Activation Int8Network::convolution(const Activation& x, int64_t filters,
                                    const std::vector<WindowAxis>& taps, int64_t groups) {
  const Shape filter{x.steps.extent(3) / groups, taps[0].taps, taps[1].taps};
  const bool is_extreme = random().one_in(8);
  const Array weights = steps_of(random(), DType::I8, joined({filters}, filter), is_extreme);
  // TFLite's converter never writes the lowest weight, but nothing forbids it.
  if (!random().one_in(4)) std::ranges::replace(weights.elements<int8_t>(), -128, -127);
  const Value sums = biased(channels_last(convolve(
      channels_first(centred(x)), cast(constant(graph(), weights), DType::I32), taps, groups)));
  return encoded(tflite::rescale(sums, factors(filters, product(filter).value())));
}

Activation Int8Network::convolution(const Activation& x, int64_t filters, int64_t taps,
                                    int64_t stride, int64_t groups) {
  const auto along = [&](int axis) {
    return WindowAxis{ceil_div(x.steps.extent(axis), stride), taps, stride, 1, taps / 2};
  };
  return convolution(x, filters, {along(1), along(2)}, groups);
}

Activation Int8Network::upsampling(const Activation& x, int64_t filters, int64_t taps) {
  const Array weights = steps_of(random(), DType::I8, {x.steps.extent(3), filters, taps, taps});
  const auto along = [&](int axis) {
    return WindowAxis{x.steps.extent(axis) * 2, taps, 2, 1, (taps - 1) / 2};
  };
  const Value sums = biased(channels_last(
      convolve_transposed(channels_first(centred(x)), cast(constant(graph(), weights), DType::I32),
                          {along(1), along(2)})));
  return encoded(tflite::rescale(sums, factors(filters, weights.size() / filters)));
}

Activation Int8Network::fully_connected(const Activation& x, int64_t columns) {
  const int64_t terms = product(x.steps.shape()).value();
  const Array weights = steps_of(random(), DType::I8, {terms, columns});
  if (!random().one_in(4)) std::ranges::replace(weights.elements<int8_t>(), -128, -127);
  const Value sums = biased(
      matmul(reshape(centred(x), {1, 1, 1, terms}), cast(constant(graph(), weights), DType::I32)));
  const Value scales = tflite::per_channel(graph(), factors(columns, terms));
  return encoded(tflite::nearest_integer(cast(sums, DType::F64) * scales));
}

Activation Int8Network::sum(const Activation& a, const Activation& b) {
  const Value first = tflite::rescale(centred(a) * (1 << 20), 0.5);
  const Value second = tflite::rescale(centred(b) * (1 << 20), random().real(0.1, 0.5));
  return encoded(tflite::rescale(first + second, random().real(1e-6, 2e-6)));
}

Activation Int8Network::any_layer(const Activation& x) {
  const int64_t channels = x.steps.extent(3).value();
  const int64_t filters = random().one_of({1, 2, 3, 4, 6, 8, 8, 11, 16, 16, 24, 32});
  const int64_t stride = random().one_of({1, 1, 2});
  const int64_t taps = random().one_of({1, 3, 3, 5});
  switch (random().below(11)) {
    case 0:
    case 1: return convolution(x, filters, taps, stride);
    case 2: return convolution(x, filters, 1);
    case 3: return convolution(x, channels, std::max<int64_t>(taps, 3), stride, channels);
    case 4: {
      const int64_t groups = channels % 2 == 0 ? 2 : (channels < 8 ? channels : 1);
      return convolution(x, groups * (filters / 4 + 1), window(channels_first(x.steps), 2), groups);
    }
    case 5: {
      const Activation inner = convolution(x, filters, taps);
      return sum(convolution(inner, channels, 3), x);
    }
    case 6: {
      const Activation branch = convolution(x, filters, taps, stride);
      return sum(branch, convolution(x, filters, 1, stride));
    }
    case 7: {
      const Value planes = channels_first(x.steps);
      return {channels_last(pool(Op::Max, planes, window(planes, 2))), x.zero};
    }
    case 8: return {concat({x.steps, convolution(x, filters, taps).steps}, 3), x.zero};
    case 9: return upsampling(x, std::min<int64_t>(filters, 8), random().between(2, 4));
    default: return fully_connected(x, filters);
  }
}

Case random_int8_network(uint64_t seed) {
  Int8Network network(seed);
  Random& random = network.random();
  const int64_t height = random.between(1, 20);
  const int64_t width = random.between(1, 20);
  Activation x = network.image(height, width, random.one_of({1, 3, 4, 5, 8, 16}));
  std::vector<Value> outputs;
  for (int64_t layers = random.between(2, 6); layers-- > 0 && !is_empty(x.steps.shape());) {
    if (random.one_in(8)) outputs.push_back(x.steps);
    x = network.any_layer(x);
  }
  outputs.push_back(x.steps);
  return network.finish(outputs);
}

}  // namespace ferrule::harness
