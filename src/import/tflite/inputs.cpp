#include "import/tflite/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "import/given_inputs.hpp"

namespace ferrule::tflite {
namespace {

constexpr int64_t kOpen = -1;

void check_names(const Model& model, const ImportOptions& options) {
  std::vector<std::string> names;
  names.reserve(model.inputs.size());
  for (const int index : model.inputs) names.push_back(model.tensors[index].name);
  const auto check = [&](const std::string& name, std::string_view what) {
    if (std::ranges::count(names, name) == 0) refuse_unknown_input(what, name, names);
  };
  for (const auto& [name, value] : options.constants) check(name, "a constant");
  for (const auto& [name, shape] : options.shapes) check(name, "a shape");
}

void check_fits(const Tensor& input, const Extents& given) {
  element_count(given);
  check_given_shape(given, input.signature, spell(declared_shape(input, true)));
}

Value bind_input(Graph& graph, const Tensor& input, const ImportOptions& options,
                 bool frees_sizes) {
  if (is_complex(input)) fail("complex inputs are not supported");
  const DType dtype = dtype_of(input);
  const bool is_constant = options.constants.contains(input.name);
  if (options.shapes.contains(input.name)) check_fits(input, options.shapes.at(input.name));
  if (is_constant) check_fits(input, options.constants.at(input.name).shape());
  const std::optional<Extents> shape = given_shape(input.name, options);
  if (is_constant) return given_constant(graph, options.constants.at(input.name), dtype);
  return graph.add_input(input.name,
                         {dtype, shape ? shape_of(*shape) : declared_shape(input, frees_sizes)});
}

}  // namespace

bool has_free_sizes(const Model& model, const ImportOptions& options) {
  return options.frees_batch || std::ranges::any_of(model.inputs, [&](int index) {
           const Tensor& input = model.tensors[index];
           if (options.shapes.contains(input.name) || options.constants.contains(input.name))
             return false;
           // A vector's one axis is a length, such as that of a recording.
           const int first = input.signature.size() > 1 ? 1 : 0;
           return std::count(input.signature.begin() + first, input.signature.end(), kOpen) > 0;
         });
}

Shape declared_shape(const Tensor& tensor, bool frees_sizes) {
  const auto agree = [](int64_t declared, int64_t stored) {
    return declared == kOpen || declared == stored;
  };
  if (!std::ranges::equal(tensor.signature, tensor.shape, agree)) {
    fail("tensor '{}' has the shape [{}], but the signature [{}]", tensor.name,
         fmt::join(tensor.shape, ", "), fmt::join(tensor.signature, ", "));
  }
  Shape shape = shape_of(tensor.shape);
  for (size_t axis = 0; frees_sizes && axis < shape.size(); ++axis) {
    if (tensor.signature[axis] == kOpen)
      shape[axis] = Sym::size(fmt::format("{}_dim{}", tensor.name, axis));
  }
  return shape;
}

std::vector<std::string> spell(const Shape& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const Sym& extent : shape) extents.push_back(to_string(extent));
  return extents;
}

std::vector<Value> bind_inputs(Graph& graph, const Model& model, const ImportOptions& options) {
  check_names(model, options);
  const bool frees_sizes = has_free_sizes(model, options);
  std::vector<Value> values;
  for (const int index : model.inputs) {
    const Tensor& input = model.tensors[index];
    values.push_back(blaming(fmt::format("input '{}'", input.name),
                             [&] { return bind_input(graph, input, options, frees_sizes); }));
  }
  return values;
}

}  // namespace ferrule::tflite
