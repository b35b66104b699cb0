#include "import/onnx/inputs.hpp"

#include <fmt/format.h>

#include <set>

#include "graph/lists.hpp"
#include "import/given_inputs.hpp"
#include "import/onnx/tensors.hpp"
#include "support/rejection.hpp"

namespace ferrule::onnx {
namespace {

void check_names(const Model& model, const ImportOptions& options) {
  std::set<std::string_view> declared;
  std::vector<std::string> arguments;
  for (const Declaration& input : model.inputs) {
    if (input.name.empty()) fail("an input of the model has no name");
    if (!declared.insert(input.name).second)
      fail("the model has two inputs named '{}'", input.name);
    if (!model.initializers.contains(input.name)) arguments.push_back(input.name);
  }
  const auto check = [&](const std::string& name, std::string_view what) {
    if (!declared.contains(name)) refuse_unknown_input(what, name, arguments);
  };
  for (const auto& [name, value] : options.constants) check(name, "a constant");
  for (const auto& [name, shape] : options.shapes) {
    check(name, "a shape");
    if (model.initializers.contains(name))
      fail("a shape is given for '{}', which is a weight", name);
  }
}

/// The values that the user's shapes give to named dimensions.
class FixedSizes {
 public:
  void fix(const Declaration& input, const Extents& given) {
    element_count(given);
    if (!input.shape) return;
    const std::vector<Dimension>& declared = *input.shape;
    Extents taken;
    for (const Dimension& dimension : declared) {
      const auto* extent = std::get_if<int64_t>(&dimension);
      taken.push_back(extent != nullptr ? *extent : -1);
    }
    check_given_shape(given, taken, spell(declared));
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const auto* name = std::get_if<std::string>(&declared[axis]);
      if (name == nullptr || input.kind != "tensor") continue;
      const Size& size = sizes_.try_emplace(*name, Size{given[axis], input.name}).first->second;
      if (size.value != given[axis]) {
        fail("its dimension '{}' is given as {}, but as {} in the shape of '{}'", *name,
             given[axis], size.value, size.input);
      }
    }
  }

  Shape resolve(const Declaration& input) const {
    if (!input.shape) {
      fail("the model does not declare its shape; give it with --shape {}=... (`shapes` in Python)",
           input.name);
    }
    Shape shape;
    for (const Dimension& dimension : *input.shape) {
      if (const auto* name = std::get_if<std::string>(&dimension)) {
        const auto found = sizes_.find(*name);
        shape.push_back(found == sizes_.end() ? Sym::size(*name) : found->second.value);
      } else {
        shape.emplace_back(std::get<int64_t>(dimension));
      }
    }
    return shape;
  }

 private:
  struct Size {
    int64_t value;
    std::string input;
  };
  std::map<std::string, Size> sizes_;
};

Value add_input(Graph& graph, const Declaration& input, const ImportOptions& options,
                const FixedSizes& sizes) {
  const Container container = container_of(input);
  const DType dtype = to_dtype(input.element_type);
  const std::optional<Extents> given = given_shape(input.name, options);
  if (options.constants.contains(input.name)) {
    if (container != Container::None && container != Container::Optional)
      fail("a sequence cannot be made a constant");
    return contained_as(given_constant(graph, options.constants.at(input.name), dtype), container);
  }
  if (given) return graph.add_input(input.name, {dtype, shape_of(*given), container});
  if (container == Container::None)
    return graph.add_input(input.name, {dtype, sizes.resolve(input)});

  // A name in a container's shape does not make its tensors agree, with each other or with inputs.
  Shape shape;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
    const auto* extent = std::get_if<int64_t>(&dimension);
    shape.emplace_back(extent != nullptr ? *extent : kVaries);
  }
  return graph.add_input(input.name, {dtype, shape, container, input.shape.has_value()});
}

}  // namespace

std::vector<std::pair<std::string, Value>> bind_inputs(Graph& graph, const Model& model,
                                                       const ImportOptions& options) {
  check_names(model, options);
  const auto for_each_input = [&](const auto& visit) {
    for (const Declaration& input : model.inputs) {
      if (model.initializers.contains(input.name) && !options.constants.contains(input.name)) {
        continue;
      }
      blaming(fmt::format("input '{}'", input.name), [&] { visit(input); });
    }
  };

  FixedSizes sizes;
  for_each_input([&](const Declaration& input) {
    if (const auto shape = given_shape(input.name, options)) sizes.fix(input, *shape);
  });
  std::vector<std::pair<std::string, Value>> values;
  for_each_input([&](const Declaration& input) {
    values.emplace_back(input.name, add_input(graph, input, options, sizes));
  });
  return values;
}

Container container_of(const Declaration& value) {
  if (value.kind == "tensor") return Container::None;
  if (value.kind == "sequence") return Container::Sequence;
  if (value.kind == "optional") return Container::Optional;
  if (value.kind == "optional sequence") return Container::OptionalSequence;
  reject("{} types are not supported, only tensors, and sequences and optionals of them",
         value.kind);
}

std::vector<std::string> spell(const std::vector<Dimension>& shape) {
  std::vector<std::string> extents;
  for (const Dimension& dimension : shape) {
    extents.push_back(
        std::visit([](const auto& value) { return fmt::to_string(value); }, dimension));
  }
  return extents;
}

}  // namespace ferrule::onnx
