// What the writers of every kind of grid have in common.
//
// A barrier needs all of a block's threads, so none may branch round it at an edge. A thread past
// the edge computes the last point again instead, and keeps the result to itself.
#pragma once

#include <string>

#include "schedule/gpu/planning.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::gpu {

using loops::Register;
using loops::Temp;

class Emitter {
 public:
  Emitter(const Kernel& kernel, loops::Function& function)
      : kernel(kernel),
        vectorizer(kernel, builder, Vectorizer::Machine::Grid),
        function_(function) {}

  /// Memory that a block's threads share.
  int add_shared(const std::string& name, DType dtype, int64_t count);
  /// Whether a stage's result is wanted in memory.
  bool is_stored(const Stage& stage) const;

  /// A value that is known to be in [0, extent) here, in a form whose range says so.
  Sym inside(const std::string& name, const Sym& value, const Sym& extent);
  /// The same for one that may be too large, and then stands for the last. The extent is not zero.
  Sym clamped(const std::string& name, const Sym& value, const Sym& extent);
  /// A block's indices in a grid of several dimensions, as variables.
  Indices unflattened(const Sym& block, const Shape& blocks);

  /// `value` in the lanes where `condition` is not negative, and `fill` in the others. The
  /// condition falls by `step` from each lane to the next.
  Temp where(const Sym& condition, Temp value, Scalar fill, int step = 0);

  const Kernel& kernel;
  loops::Builder builder;
  Vectorizer vectorizer;

 private:
  loops::Function& function_;
};

/// A point of a stage with none of its leaves set.
inline Point origin_of(const Shape& domain) { return {Indices(domain.size())}; }

/// The point at which `leaves`, in row-major order, are at a vector of `lanes` elements.
Point spread(const Point& point, const Indices& leaves, const Sym& vector, int lanes = 1);

}  // namespace ferrule::gpu
