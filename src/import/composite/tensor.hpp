// A description's tensors, as values of the graph.
#pragma once

#include <optional>

#include "graph/builder.hpp"
#include "import/composite/description.hpp"

namespace ferrule::composite {

/// What an op computes: a real value, or the two parts of a complex one.
struct Parts {
  Parts(Value only) : real(only) {}  // NOLINT(google-explicit-constructor)
  Parts(Value real_part, std::optional<Value> imaginary_part)
      : real(real_part), imaginary(imaginary_part) {}

  Value real;
  std::optional<Value> imaginary;

  Value imaginary_or_zero() const;
  Parts each(const std::function<Value(Value)>& function) const;
};

/// A value is converted only where it is used, so the parts need not have the declared type. A
/// float16 that was computed is held unrounded, as a float32. A comparison stays a bool, whatever
/// its declared type.
struct Tensor {
  Parts parts;
  DType declared = DType::F32;
};

/// A type for arithmetic on both: the wider float if there is one, or an integer that holds both.
DType common_type(DType a, DType b);

/// Unlike Op::Cast, this wraps a float that is outside the range of a narrow or unsigned integer.
Value convert(Value x, DType type);

/// Gives `x` a declared shape: a reshape if the counts of elements agree, and otherwise a
/// broadcast.
Value fit(Value x, const Shape& shape);

/// What `parts` are under a declaration.
Tensor declare(const Parts& parts, const Declaration& declaration);

Tensor literal(Graph& graph, const Declaration& declaration);

// A complex argument is an array with a last axis of 2.

Tensor add_argument(Graph& graph, const Declaration& declaration);
/// The array that holds the tensor in memory.
Value stored(const Tensor& tensor, const Declaration& declaration);

// FRACTAL_NZ stores [..., M, N] as [..., N/16, M/16, 16, 16], padded with zeros.

/// With `keep_ones`, an M or an N of 1 is not padded, so that it can still be broadcast.
Value to_fractal(Value x, bool keep_ones = false);
/// The result includes the padding.
Value from_fractal(Value x);

}  // namespace ferrule::composite
