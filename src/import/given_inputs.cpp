#include "import/given_inputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "graph/builder.hpp"
#include "runtime/formats/mistakes.hpp"

namespace ferrule {

void refuse_unknown_input(std::string_view what, const std::string& name,
                          const std::vector<std::string>& inputs) {
  if (inputs.empty()) fail("{} is given for '{}', but the model has no inputs", what, name);
  fail("{} is given for '{}', but the model's inputs are '{}'", what, name,
       fmt::join(inputs, "', '"));
}

std::optional<Extents> given_shape(const std::string& name, const ImportOptions& options) {
  std::optional<Extents> shape;
  if (options.shapes.contains(name)) shape = options.shapes.at(name);
  if (!options.constants.contains(name)) return shape;
  const Extents& actual = options.constants.at(name).shape();
  if (shape && *shape != actual) {
    fail("it is given the shape [{}] and a constant of shape [{}]", fmt::join(*shape, ", "),
         fmt::join(actual, ", "));
  }
  return actual;
}

void check_given_shape(const Extents& given, const Extents& taken,
                       const std::vector<std::string>& spelt) {
  const auto fits = [](int64_t extent, int64_t fixed) { return fixed < 0 || fixed == extent; };
  if (std::ranges::equal(given, taken, fits)) return;
  fail("it is given the shape [{}], but the model takes [{}]{}", fmt::join(given, ", "),
       fmt::join(spelt, ", "), formats::cure_for_shape(given, taken));
}

Value given_constant(Graph& graph, const Array& value, DType dtype) {
  if (value.dtype() != dtype)
    fail("it is given a constant of {}, but the model takes {}", value.dtype(), dtype);
  return constant(graph, value);
}

}  // namespace ferrule
