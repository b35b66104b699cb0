#include "python/bindings/request.hpp"

#include <fmt/core.h>

#include "python/bindings/external.hpp"
#include "python/bindings/gil.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

Executor to_executor(nb::handle value) {
  const std::string name = to_text(value, "executor");
  if (name == "auto") return Executor::Auto;
  if (name == "graph") return Executor::Graph;
  if (name == "vm") return Executor::Vm;
  throw Error(fmt::format("executor must be 'auto', 'graph' or 'vm', not '{}'", name));
}

/// A compact copy, which is how the compiler takes constants.
BorrowedArray to_constant(nb::handle value, const std::string& name) {
  const BorrowedArray array = to_array(value, "constant", name);
  if (array.device_type() != kDLCPU) {
    throw Error(fmt::format("constant '{}' is not in the host's memory", name));
  }
  try {
    const nb::object view = numpy_view(view_of(array));
    return to_array(nb::module_::import_("numpy").attr("array")(view, "order"_a = "C"), "constant",
                    name);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    throw Error(fmt::format("constant '{}' has a type that is not supported", name));
  }
}

}  // namespace

CompileRequest::CompileRequest(nb::handle target, nb::handle executor, nb::handle shapes,
                               nb::handle constants, nb::handle backends)
    : options_{.target = to_text(target, "target"), .executor = to_executor(executor)} {
  if (!shapes.is_none()) {
    for (const auto& [name, shape] : to_named(shapes, "shapes")) {
      options_.shapes[name] = to_shape(shape, fmt::format("the shape of input '{}'", name));
    }
  }
  if (!constants.is_none()) {
    for (const auto& [name, value] : to_named(constants, "constants")) {
      options_.constants[name] = view_of(arrays_.emplace_back(to_constant(value, name)));
      options_.constants[name].strides = nullptr;
    }
  }
  options_.backends = to_backends(backends);
}

void CompileRequest::set_gpu_options(nb::handle placement, bool tensor_cores) {
  options_.tensor_cores = tensor_cores;
  if (placement.is_none()) return;
  if (!is_mapping(placement))
    wrong_type(placement, "placement", "a dict of devices by nodes' names");
  for (const nb::handle item : nb::borrow<nb::mapping>(placement).items()) {
    const std::string name = to_text(item[0], "a name in placement");
    options_.placement.emplace_back(name,
                                    to_text(item[1], fmt::format("the device of '{}'", name)));
  }
}

CompiledModel CompileRequest::run(nb::handle source) const {
  const bool in_memory = nb::isinstance<nb::bytes>(source);
  const nb::bytes bytes = in_memory ? nb::borrow<nb::bytes>(source) : nb::bytes("");
  const std::span<const std::byte> contents = span_of(bytes);
  const std::filesystem::path path = in_memory ? "" : to_path(source, "the source");

  CompileOptions options = options_;
  WithoutGil unlocked;
  options.progress = [&](const Progress&) { unlocked.check_signals(); };
  return in_memory ? compile(contents, options) : compile(path, options);
}

}  // namespace ferrule::python
