// ferrule._runtime: everything but compiling. It does not link with the compiler.
#include <fmt/format.h>
#include <nanobind/nanobind.h>

#include <exception>

#include "python/bindings/convert.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/gpu.hpp"
#include "python/bindings/kernel.hpp"
#include "python/bindings/model.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/model_files.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

/// A message may quote a path or a damaged file, so it need not be UTF-8.
void translate(const std::exception_ptr& exception, void* error_type) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
    PyErr_SetObject(static_cast<PyObject*>(error_type), message.ptr());
  }
}

std::string_view container_name(const TensorInfo& info) {
  return formats::container_name(static_cast<formats::Port::Container>(info.container));
}

nb::object shape_of(const TensorInfo& info) {
  if (!info.has_rank) return nb::none();
  nb::list shape;
  for (size_t axis = 0; axis < info.shape.size(); ++axis) {
    if (info.shape[axis] == FERRULE_FREE) {
      shape.append(from_text(info.dim_names[axis].empty() ? "?" : info.dim_names[axis]));
    } else {
      shape.append(info.shape[axis]);
    }
  }
  return nb::tuple(shape);
}

nb::list describe(const Ports& ports) {
  const nb::object make_info = nb::module_::import_("ferrule").attr("TensorInfo");
  const nb::object make_dtype = nb::module_::import_("numpy").attr("dtype");
  nb::list result;
  for (const TensorInfo& info : ports.infos()) {
    const nb::object container =
        info.container == FERRULE_TENSOR ? nb::none() : nb::object(from_text(container_name(info)));
    const bool takes_any_type = info.dtype.bits == 0;
    result.append(make_info(from_text(info.name),
                            takes_any_type ? make_dtype("object") : numpy_dtype(info.dtype),
                            shape_of(info), container, info.assigned));
  }
  return result;
}

nb::dict describe_state(const PythonModel& model) {
  nb::dict state;
  for (const TensorInfo& input : model.inputs().infos()) {
    if (input.state) state[from_text(input.name)] = from_text(*input.state);
  }
  return state;
}

std::string summarise(const Ports& ports) {
  std::vector<std::string> parts;
  for (const TensorInfo& info : ports.infos()) {
    const formats::Port port{info.name, {info.dtype, info.shape}, info.dim_names, info.has_rank};
    parts.push_back(fmt::format("{}: {}{}{}{}", info.name, container_name(info),
                                info.container == FERRULE_TENSOR ? "" : " of ",
                                ferrule_dtype_name(info.dtype), port.shape_text()));
  }
  return fmt::format("({})", fmt::join(parts, ", "));
}

/// Defines a class that has inputs and outputs.
template <class Class>
nb::class_<Class> define_with_signature(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Class> type(module, name, nb::is_weak_referenceable(), doc);
  type.def_prop_ro(
          "inputs", [](const Class& self) { return describe(self.inputs()); },
          "The name, type and shape of each input.")
      .def_prop_ro(
          "outputs", [](const Class& self) { return describe(self.outputs()); },
          "The name, type and shape of each output.")
      .def("__repr__", [name](const Class& self) {
        return from_text(fmt::format("<ferrule.{} {} -> {}>", name, summarise(self.inputs()),
                                     summarise(self.outputs())));
      });
  type.attr("__module__") = "ferrule";  // Pickles name the class by its public path.
  return type;
}

/// Defines what a model and an instance have in common.
template <class Class>
nb::class_<Class> define_runnable(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Class> type = define_with_signature<Class>(module, name, doc);
  type.def(
      "run", &Class::run, "inputs"_a.none(), nb::kw_only(), "stream"_a = nb::none(),
      "Runs on a dict of values by name, or a list of them in order.\n\n"
      "Returns a list of new values, in the order of `outputs`. A tensor is a NumPy array,\n"
      "a sequence is a list of them, and an optional that is empty is None. If any input is on\n"
      "the GPU then tensors are GpuArrays, and the run is queued on `stream` or the default one.");
  return type;
}

nb::object load(nb::handle path, nb::handle threads, nb::handle limits, nb::handle device) {
  const std::filesystem::path file = to_path(path, "the path");
  const LoadOptions options = to_options(threads, limits, device);
  const auto without_gil = [](const auto& body) {
    const WithoutGil unlocked;
    return body();
  };
  if (without_gil([&] { return formats::holds_kernel(file); })) {
    return nb::cast(
        without_gil([&] { return PythonKernel(Kernel::load(file, options), options); }));
  }
  return nb::cast(without_gil([&] { return PythonModel(file, options); }));
}

template <class Class>
void save(const Class& compiled, nb::handle path) {
  const std::filesystem::path file = to_path(path, "the path");
  const WithoutGil unlocked;
  write_file(file, compiled.artifact());
}

/// An older pickle ends before its device.
DLDevice unpickle_device(const nb::tuple& state, size_t position) {
  if (position >= state.size()) return {};
  return {static_cast<DLDeviceType>(nb::cast<int>(state[position][0])),
          nb::cast<int>(state[position][1])};
}

nb::tuple pickle_model(const PythonModel& model) {
  const auto artifact = model.artifact();
  const LoadOptions& options = model.options();
  return nb::make_tuple(nb::bytes(artifact.data(), artifact.size()), options.threads,
                        options.max_call_depth, options.max_memory_bytes, options.max_steps,
                        to_pair(options.device));
}

void unpickle_model(PythonModel* model, const nb::tuple& state) {
  const auto artifact = nb::cast<nb::bytes>(state[0]);
  // An older pickle has no limits.
  const auto limit = [&](size_t i) { return i < state.size() ? nb::cast<uint64_t>(state[i]) : 0; };
  new (model) PythonModel(bytes_of({artifact.c_str(), artifact.size()}),
                          {nb::cast<int>(state[1]), limit(2), limit(3), limit(4), nullptr, nullptr,
                           unpickle_device(state, 5)});
}

nb::tuple pickle_instance(const PythonInstance& instance) {
  return nb::make_tuple(instance.model(), instance.get_state());
}

void unpickle_instance(PythonInstance* instance, const nb::tuple& state) {
  PythonInstance restored(state[0]);
  restored.set_state(state[1]);
  new (instance) PythonInstance(std::move(restored));
}

nb::tuple pickle_kernel(const PythonKernel& kernel) {
  const auto artifact = kernel.artifact();
  return nb::make_tuple(nb::bytes(artifact.data(), artifact.size()), kernel.options().threads,
                        to_pair(kernel.options().device));
}

void unpickle_kernel(PythonKernel* kernel, const nb::tuple& state) {
  const auto artifact = nb::cast<nb::bytes>(state[0]);
  new (kernel) PythonKernel(bytes_of({artifact.c_str(), artifact.size()}), nb::cast<int>(state[1]),
                            unpickle_device(state, 2));
}

void define_kernel(nb::module_& module) {
  define_with_signature<PythonKernel>(
      module, "Kernel",
      "A compiled description, from compile_kernel() or load(). Threads may share one.")
      .def("run", &PythonKernel::run, "inputs"_a.none(), "out"_a = nb::none(), nb::kw_only(),
           "stream"_a = nb::none(),
           "Runs on a list of arrays in order, or a dict of them by name.\n\n"
           "Updates the assigned inputs in place, and returns a list of the outputs: new arrays,\n"
           "or those of `out`. If any array is on the GPU, the run is queued on `stream` or the\n"
           "default one.")
      .def("save", save<PythonKernel>, "path"_a.none(),
           "Writes the kernel as one file, atomically.")
      .def_prop_ro(
          "name", [](const PythonKernel& self) { return from_text(self.name()); },
          "The description's `op`.")
      .def_prop_ro(
          "device",
          [](PythonKernel& self) { return from_text(device_name(self.loaded().device())); },
          "Its GPU, such as 'cuda:0', or else 'cpu'.")
      .def_prop_ro("scratch_bytes", &PythonKernel::scratch_bytes,
                   "The scratch memory that a run takes on one thread.")
      .def("__getstate__", pickle_kernel)
      .def("__setstate__", unpickle_kernel);
}

void define(nb::module_& module) {
  // Daemon threads may rightly hold models when the interpreter ends.
  nb::set_leak_warnings(false);
  module.attr("version") = ferrule_version();

  PyObject* error = PyErr_NewExceptionWithDoc("ferrule.Error",
                                              "Bad input: a file, a model, an option or an array.",
                                              PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate, error);

  define_runnable<PythonModel>(module, "Model",
                               "A compiled model, from compile() or load(). Threads may share one.")
      .def("save", save<PythonModel>, "path"_a.none(), "Writes the model as one file, atomically.")
      .def(
          "instance", [](nb::handle_t<PythonModel> model) { return PythonInstance(model); },
          "A new instance, which keeps the model's state from one run to the next.")
      .def_prop_ro(
          "device",
          [](const PythonModel& self) { return from_text(device_name(self.loaded().device())); },
          "Its GPU, such as 'cuda:0', or else 'cpu'.")
      .def_prop_ro("state", describe_state,
                   "For each input that an instance keeps, the output that replaces it.")
      .def("__getstate__", pickle_model)
      .def("__setstate__", unpickle_model);

  define_runnable<PythonInstance>(module, "Instance",
                                  "A model with state of its own, from Model.instance().")
      .def("get_state", &PythonInstance::get_state,
           "A copy on the host of the state, by the inputs' names.")
      .def("set_state", &PythonInstance::set_state, "values"_a.none(),
           "Copies in the values that are given, and leaves the rest of the state alone.")
      .def("reset", &PythonInstance::reset, "Goes back to the state of a new instance.")
      .def_prop_ro("model", &PythonInstance::model, "The model that it runs.")
      .def("__getstate__", pickle_instance)
      .def("__setstate__", unpickle_instance);

  define_kernel(module);
  define_gpu(module);

  // Unlike nanobind's bound methods, Python's pickle, which pool.map(model.run, ...) relies on.
  for (const char* type_name : {"Model", "Kernel"}) {
    const nb::object type = module.attr(type_name);
    for (const char* name : {"run", "save"}) {
      const nb::object function = type.attr(name);
      type.attr(name) = nb::steal(PyInstanceMethod_New(function.ptr()));
    }
  }

  module.def("load", load, "path"_a.none(), "threads"_a.none(), "limits"_a = nb::none(),
             "device"_a = nb::none());
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_runtime, module) { ferrule::python::define(module); }
