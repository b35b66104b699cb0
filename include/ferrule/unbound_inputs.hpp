// The error of a model that takes as an input what must be known when it is compiled.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"

namespace ferrule {

/// An operand such as a list of axes depends on inputs. `CompileOptions::constants` can bind them.
class __attribute__((visibility("default"))) UnboundInputsError : public Error {
 public:
  UnboundInputsError(const std::string& message, std::vector<std::string> inputs)
      : Error(message), inputs_(std::move(inputs)) {}

  /// Those that this operand depends on. Another operand may need more.
  const std::vector<std::string>& inputs() const { return inputs_; }

 private:
  std::vector<std::string> inputs_;
};

}  // namespace ferrule
