// Keeps the storage-only types from the operators that compute. Such an operator's definition gets
// its operands widened, and each result is rounded to the type of the operand that it follows. So a
// float16 MatMul sums in float32, and rounds once.
#pragma once

#include <optional>
#include <vector>

#include "import/onnx/node.hpp"

namespace ferrule::onnx {

class Precision {
 public:
  using Operands = std::vector<std::optional<Value>>;

  Precision(const NodeRecord& record, const BoundAttributes& attributes, Operands inputs);

  Operands widened_inputs() const;
  /// The result number `position` of the definition, in the type that ONNX gives it.
  Value narrowed(Value result, int position) const;

 private:
  void check_one_float_type(const NodeRecord& record) const;

  std::string name_;
  Operands inputs_;
  bool widens_;
};

}  // namespace ferrule::onnx
