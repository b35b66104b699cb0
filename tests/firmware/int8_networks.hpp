// Small networks of int8 layers, in the arithmetic of TFLite.
#pragma once

#include "tests/harness/quantized_case.hpp"

namespace ferrule::harness {

/// Activations are [1, height, width, channels]. Scales keep their spread from layer to layer, so a
/// wrong sum shows at the output.
class Int8Network : public CaseBuilder {
 public:
  struct Activation {
    Value steps;
    int32_t zero = 0;
  };

  using CaseBuilder::CaseBuilder;

  Activation image(int64_t height, int64_t width, int64_t channels);
  /// A square window, padded to keep the size apart from the stride.
  Activation convolution(const Activation& x, int64_t filters, int64_t taps, int64_t stride = 1,
                         int64_t groups = 1);
  /// A transposed convolution that doubles the height and the width.
  Activation upsampling(const Activation& x, int64_t filters, int64_t taps);
  Activation fully_connected(const Activation& x, int64_t columns);
  Activation sum(const Activation& a, const Activation& b);

  Activation any_layer(const Activation& x);

 private:
  Activation convolution(const Activation& x, int64_t filters, const std::vector<WindowAxis>& taps,
                         int64_t groups);
  Value biased(Value sums);
  std::vector<double> factors(int64_t channels, int64_t terms);
  Activation encoded(Value steps);
};

Case random_int8_network(uint64_t seed);

}  // namespace ferrule::harness
