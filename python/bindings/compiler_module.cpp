// ferrule._compiler: a module of its own, because importing it maps LLVM.
#include <fmt/core.h>
#include <nanobind/nanobind.h>

#include "ferrule/compiler.hpp"
#include "ferrule/composite.hpp"
#include "ferrule/unbound_inputs.hpp"
#include "python/bindings/build.hpp"
#include "python/bindings/convert.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/kernel.hpp"
#include "python/bindings/model.hpp"
#include "python/bindings/request.hpp"

namespace ferrule::python {
namespace {

/// Gives the error an attribute that names the inputs, which ferrule.backend reads.
CompiledModel run_naming_unbound(const CompileRequest& request, nb::handle source) try {
  return request.run(source);
} catch (const UnboundInputsError& error) {
  const nb::object type = nb::module_::import_("ferrule").attr("Error");
  const nb::object raised = type(from_text(error.what()));
  nb::list names;
  for (const std::string& name : error.inputs()) names.append(from_text(name));
  raised.attr("unbound_inputs") = nb::tuple(names);
  PyErr_SetObject(type.ptr(), raised.ptr());
  throw nb::python_error();
}

PythonModel compile_model(nb::handle source, nb::handle target, nb::handle shapes,
                          nb::handle constants, nb::handle executor, nb::handle threads,
                          nb::handle state, nb::handle limits, nb::handle backends, bool winograd,
                          nb::handle placement, bool tensor_cores) {
  const LoadOptions load_options = to_options(threads, limits);
  CompileRequest request(target, executor, shapes, constants, backends);
  request.options().winograd = winograd;
  request.set_gpu_options(placement, tensor_cores);
  if (!state.is_none()) {
    for (const auto& [name, output] : to_named(state, "state")) {
      request.options().state[name] =
          to_text(output, fmt::format("the output for the state '{}'", name));
    }
  }
  const CompiledModel compiled = run_naming_unbound(request, source);
  const WithoutGil unlocked;
  return PythonModel(compiled.library, load_options);
}

/// Takes a path, or JSON as bytes.
KernelSource to_source(nb::handle value) {
  if (!nb::isinstance<nb::bytes>(value)) return {to_path(value, "the description")};
  const auto bytes = nb::borrow<nb::bytes>(value);
  return {.json = std::string(bytes.c_str(), bytes.size())};
}

KernelOptions to_kernel_options(nb::handle target, nb::handle attrs, nb::handle cache,
                                bool tensor_cores) {
  KernelOptions options{.target = to_text(target, "target"), .tensor_cores = tensor_cores};
  if (!nb::try_cast(cache, options.cache)) wrong_type(cache, "cache", "True or False");
  if (attrs.is_none()) return options;
  if (!is_mapping(attrs)) wrong_type(attrs, "attrs", "a dict of integers by name");
  for (const nb::handle item : nb::borrow<nb::mapping>(attrs).items()) {
    const std::string name = to_text(item[0], "a name in attrs");
    options.attrs[name] = to_int64(item[1], fmt::format("'{}' in attrs", name));
  }
  return options;
}

nb::tuple compile_one(nb::handle description, nb::handle target, nb::handle threads,
                      nb::handle attrs, nb::handle cache, bool tensor_cores) {
  const int thread_count = to_threads(threads);
  const KernelSource source = to_source(description);
  const KernelOptions options = to_kernel_options(target, attrs, cache, tensor_cores);
  const CompiledKernel compiled =
      Interruptible::call([&] { return compile_kernel(source, options); });
  PythonKernel kernel(compiled.library, thread_count);
  kernel.load_if_possible();
  return nb::make_tuple(std::move(kernel), from_text(compiled.note));
}

nb::list compile_many(const nb::list& descriptions, nb::handle target, nb::handle threads,
                      nb::handle attrs, nb::handle cache, bool tensor_cores) {
  const int thread_count = to_threads(threads);
  std::vector<KernelSource> sources;
  for (const nb::handle description : descriptions) sources.push_back(to_source(description));
  KernelOptions options = to_kernel_options(target, attrs, cache, tensor_cores);
  std::vector<CompiledKernel> kernels;
  {
    WithoutGil unlocked;
    options.progress = [&](const Progress&) { unlocked.check_signals(); };
    kernels = compile_kernels(sources, options);
  }
  nb::list results;
  for (const CompiledKernel& kernel : kernels) {
    results.append(
        nb::make_tuple(PythonKernel(kernel.library, thread_count), from_text(kernel.note)));
  }
  return results;
}

nb::tuple lower_one(nb::handle description, nb::handle target, nb::handle attrs,
                    bool tensor_cores) {
  const KernelSource source = to_source(description);
  const KernelOptions options = to_kernel_options(target, attrs, Py_False, tensor_cores);
  const LoweredKernel lowered = Interruptible::call([&] { return lower_kernel(source, options); });
  nb::dict choices;
  for (const KernelChoice& choice : lowered.tuning) {
    nb::dict fields;
    fields["value"] = choice.value;
    fields["min"] = choice.least;
    fields["max"] = choice.most;
    fields["meaning"] = from_text(choice.meaning);
    choices[from_text(choice.name)] = fields;
  }
  return nb::make_tuple(from_text(lowered.loops), choices, from_text(lowered.note));
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_compiler, module) {
  using namespace nanobind::literals;
  module.def("compile", ferrule::python::compile_model, "source"_a.none(), "target"_a.none(),
             "shapes"_a.none(), "constants"_a.none(), "executor"_a.none(), "threads"_a.none(),
             "state"_a = nanobind::none(), "limits"_a = nanobind::none(),
             "backends"_a = nanobind::none(), "winograd"_a = true, "placement"_a = nanobind::none(),
             "tensor_cores"_a = false);
  ferrule::python::bind_build(module);
  module.def("compile_kernel", ferrule::python::compile_one, "description"_a, "target"_a.none(),
             "threads"_a.none(), "attrs"_a.none(), "cache"_a.none(), "tensor_cores"_a = false);
  module.def("compile_kernels", ferrule::python::compile_many, "descriptions"_a, "target"_a.none(),
             "threads"_a.none(), "attrs"_a.none(), "cache"_a.none(), "tensor_cores"_a = false);
  module.def("lower_kernel", ferrule::python::lower_one, "description"_a, "target"_a.none(),
             "attrs"_a.none(), "tensor_cores"_a = false);
}
