// The shapes and constants that the user gives for a model's inputs, in any format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/options.hpp"

namespace ferrule {

/// `what`, such as "a shape", is given for a name that is not among the model's `inputs`.
[[noreturn]] void refuse_unknown_input(std::string_view what, const std::string& name,
                                       const std::vector<std::string>& inputs);

// The errors of these read well after the name of the input.

/// The shape that the user gives an input, directly or through a constant.
std::optional<Extents> given_shape(const std::string& name, const ImportOptions& options);
/// A negative extent in `taken` is free, and `spelt` has all of them as the model names them.
void check_given_shape(const Extents& given, const Extents& taken,
                       const std::vector<std::string>& spelt);
/// The constant that stands for an input of type `dtype`.
Value given_constant(Graph& graph, const Array& value, DType dtype);

}  // namespace ferrule
