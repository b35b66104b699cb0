// One op of a description, as its definition sees it. Whatever is missing or of the wrong kind
// throws Error, to which the importer adds the op's name.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "graph/known_values.hpp"
#include "import/composite/tensor.hpp"

namespace ferrule::composite {

class Operation {
 public:
  Operation(const Step& step, std::vector<Tensor> operands, KnownValues& known)
      : step_(&step), operands_(std::move(operands)), known_(&known) {}

  Graph& graph() const { return operands_.front().parts.real.graph(); }

  // The operands, which have their declared shapes.

  size_t size() const { return operands_.size(); }
  const Parts& parts(size_t position) const { return operands_.at(position).parts; }
  /// A real operand, in whatever type it is held.
  Value operand(size_t position) const;
  /// The same, in the type in which arithmetic on it is done.
  Value number(size_t position) const;
  /// The same, with no more precision or range than its declared type has.
  Value rounded(size_t position) const;
  bool is_fractal(size_t position) const { return step_->operands.at(position).is_fractal; }
  bool has_complex() const;

  /// All of them, ready to be broadcast: a plain one of lower rank joins those in FRACTAL_NZ.
  std::vector<Value> aligned_operands() const;
  /// A type for arithmetic on the operands in [first, last).
  DType operands_type(size_t first = 0, size_t last = SIZE_MAX) const;
  /// One that serves the result too.
  DType arithmetic_type(size_t first = 0, size_t last = SIZE_MAX) const;

  /// The same op on the real or the imaginary parts of the operands in [first, last).
  Operation on_part(bool imaginary, size_t first, size_t last) const;
  /// The same op on other values.
  Operation on(const std::vector<Value>& values) const;

  const Declaration& result() const { return step_->result; }
  Shape result_shape() const { return shape_of(result().shape); }

  // Settings.

  bool has(std::string_view name) const { return step_->attributes.contains(name); }
  bool flag(std::string_view name) const { return has(name) && real(name) != 0; }
  double real(std::string_view name) const;
  std::string text(std::string_view name) const;
  /// The operand at `position` if there is one, which must be constant, or else the attribute. A
  /// number is a list of one.
  std::vector<int64_t> integers(std::string_view name, size_t position = SIZE_MAX) const;
  int64_t integer(std::string_view name, size_t position = SIZE_MAX) const;

 private:
  const Attribute& attribute(std::string_view name) const;
  std::vector<Scalar> numbers(std::string_view name, size_t position) const;

  const Step* step_;
  std::vector<Tensor> operands_;
  KnownValues* known_;
};

/// Counts a negative axis from the end.
int normalize_axis(int64_t axis, size_t rank);

}  // namespace ferrule::composite
