// Builds a case, making up the contents of its inputs and weights.
#pragma once

#include "graph/builder.hpp"
#include "tests/harness/differential.hpp"
#include "tests/harness/random.hpp"

namespace ferrule::harness {

/// The numbers that a float tensor holds. Integers are mostly small, with some of every size.
struct Contents {
  double low = -2;
  double high = 2;
  bool has_specials = false;  ///< A few are NaN, infinite, zero, whole or halfway between.
};

class CaseBuilder {
 public:
  explicit CaseBuilder(uint64_t seed) : random_(seed) {}

  Random& random() { return random_; }
  Graph& graph() { return case_.graph; }

  Array array(DType dtype, const Shape& shape, Contents contents = {});
  Value input(Array value);
  Value input(DType dtype, const Shape& shape, Contents contents = {}) {
    return input(array(dtype, shape, contents));
  }
  /// A constant, or now and then an input.
  Value weights(Array value);
  Value weights(DType dtype, const Shape& shape, Contents contents = {}) {
    return weights(array(dtype, shape, contents));
  }
  /// Weights that keep a sum of `terms` products about as large as its other factors.
  Value summed_weights(DType dtype, const Shape& shape, const Sym& terms);

  /// A window over the last `count` axes of `x`, with any strides, dilations and padding.
  std::vector<WindowAxis> window(Value x, int count);

  Case finish(const std::vector<Value>& outputs);

 private:
  Random random_;
  Case case_;
};

/// A few operations of any kind on small tensors of any shape, in the types that NumPy has.
Case random_operations(uint64_t seed);
/// The same with every type.
Case random_narrow_operations(uint64_t seed);

/// A few layers of a network, on tensors large enough to be tiled and shared among threads.
Case random_network(uint64_t seed);

}  // namespace ferrule::harness
