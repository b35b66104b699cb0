#include "python/bindings/graph.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "ferrule/graph.hpp"
#include "python/bindings/convert.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/gpu_array.hpp"
#include "python/bindings/model.hpp"
#include "runtime/formats/files.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

void create(GraphModule* self, const vm::Library& library, const std::optional<nb::bytes>& json,
            nb::handle threads, nb::handle device) {
  const LoadOptions options = to_options(threads, nb::none(), device);
  if (json) {
    new (self) GraphModule(text_of(span_of(*json)), library, options);
  } else {
    new (self) GraphModule(library, options);
  }
}

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list result;
  for (const TensorInfo& info : infos) {
    result.append(nb::make_tuple(from_text(info.name), nb::tuple(nb::cast(info.shape)),
                                 ferrule_dtype_name(info.dtype)));
  }
  return result;
}

std::string name_of(const FerruleTensorInfo* info) { return info != nullptr ? info->name : "?"; }

/// Each value is an array or a vm::Value.
void set_inputs(GraphModule& self, const std::vector<size_t>& indexes, const nb::list& values) {
  if (indexes.size() != values.size()) throw Error("each tensor needs one index");
  std::vector<BorrowedArray> arrays;
  std::vector<DLTensor> tensors;
  for (const nb::handle value : values) {
    const std::string name = name_of(ferrule_graph_input(self.get(), indexes[tensors.size()]));
    tensors.push_back(nb::isinstance<vm::Value>(value)
                          ? nb::cast<const vm::Value&>(value).view()
                          : view_of(arrays.emplace_back(to_array(value, "input", name))));
  }
  self.set_inputs(indexes, tensors);
}

}  // namespace

void define_graph(nb::module_& module) {
  nb::class_<GraphModule>(module, "Graph")
      .def("__init__", create, "library"_a, "json"_a.none(), "threads"_a.none(),
           "device"_a = nb::none())
      .def("inputs", [](const GraphModule& self) { return describe(self.inputs()); })
      .def("outputs", [](const GraphModule& self) { return describe(self.outputs()); })
      .def("is_parameter", &GraphModule::is_parameter)
      .def("set_inputs", set_inputs)
      .def("load_params",
           [](GraphModule& self, const nb::bytes& blob) { self.load_params(span_of(blob)); })
      .def("share_params", [](GraphModule& self, GraphModule& other,
                              const nb::bytes& blob) { self.share_params(other, span_of(blob)); })
      .def(
          "set_input_zero_copy",
          [](GraphModule& self, size_t index, nb::handle array) {
            const std::string name = name_of(ferrule_graph_input(self.get(), index));
            self.set_input_zero_copy(index, lend(to_writable(array, "input", name)));
          },
          "index"_a, "array"_a.none())
      .def(
          "set_output_zero_copy",
          [](GraphModule& self, size_t index, nb::handle array) {
            const std::string name = name_of(ferrule_graph_output(self.get(), index));
            self.set_output_zero_copy(index, lend(to_writable(array, "output", name)));
          },
          "index"_a, "array"_a.none())
      .def("run",
           [](GraphModule& self) {
             const WithoutGil unlocked;
             self.run();
           })
      .def("get_input",
           [](GraphModule& self, size_t i) { return from_any_tensor(self.get_input(i)); })
      .def("get_output",
           [](GraphModule& self, size_t i) { return from_any_tensor(self.get_output(i)); });
}

}  // namespace ferrule::python
