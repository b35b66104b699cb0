// ferrule._vm: the executors, registered functions and params blobs, which ferrule.tvm gives TVM's
// names.
#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "ferrule/graph.h"
#include "ferrule/vm.hpp"
#include "python/bindings/convert.hpp"
#include "python/bindings/functions.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/gpu_array.hpp"
#include "python/bindings/graph.hpp"
#include "python/bindings/model.hpp"
#include "runtime/formats/executable.hpp"
#include "runtime/formats/params.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using vm::Executable;
using vm::Library;
using vm::Value;
using vm::VirtualMachine;

nb::bytes from_bytes(formats::Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::list from_names(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(from_text(name));
  return list;
}

Value to_tensor(nb::handle array, nb::handle role, nb::handle name) {
  const std::string noun = to_text(role, "a role");
  const std::string title = to_text(name, "a name");
  const BorrowedArray borrowed = to_array(array, noun, title);
  return in_file(fmt::format("{} '{}'", noun, title), [&] { return Value(view_of(borrowed)); });
}

nb::object to_numpy(const Value& value) { return from_tensor(copy_to(value.view(), {kDLCPU, 0})); }

nb::tuple shape_of(const Value& value) {
  const DLTensor view = value.view();
  return nb::tuple(nb::cast(std::vector(view.shape, view.shape + view.ndim)));
}

nb::bytes save_params(const nb::dict& tensors) {
  std::vector<formats::Param> params;
  std::vector<Tensor> downloaded;
  for (const auto [name, value] : tensors) {
    DLTensor view = nb::cast<const Value&>(value).view();
    if (is_gpu(view.device)) view = downloaded.emplace_back(copy_to(view, {kDLCPU, 0})).dlpack();
    const formats::TensorType type{*formats::parse_dtype(formats::dtype_name(view.dtype)),
                                   {view.shape, view.shape + view.ndim}};
    params.push_back({to_text(name, "a parameter's name"),
                      type,
                      {static_cast<const std::byte*>(view.data), type.bytes()}});
  }
  return from_bytes(write_params(params));
}

nb::dict load_params(const nb::bytes& blob) {
  nb::dict tensors;
  for (formats::Param& param : formats::read_params(span_of(blob))) {
    tensors[from_text(param.name)] =
        Value(DLTensor{.data = const_cast<std::byte*>(param.data.data()),
                       .device = {kDLCPU, 0},
                       .ndim = static_cast<int>(param.type.shape.size()),
                       .dtype = param.type.dtype,
                       .shape = param.type.shape.data()});
  }
  return tensors;
}

/// A file that is named as bytecode is never taken for native code.
nb::object open_module(nb::handle path) {
  const std::filesystem::path file = to_path(path, "the path");
  std::error_code reported_by_opening;
  if (is_directory(file, reported_by_opening)) return nb::cast(Library::open(file));
  const bool is_bytecode = file.extension() == ".ro" || file.extension() == ".VMExecutable" ||
                           formats::is_executable(MappedFile(file).bytes());
  return is_bytecode ? nb::cast(Executable::load(file)) : nb::cast(Library::open(file));
}

// These keep the GIL, which stops one thread from changing an executable that another reads.
void define_executable(nb::module_& module) {
  nb::class_<Library>(module, "Library")
      .def_static("from_model",
                  [](const PythonModel& model) { return Library::open_bytes(model.artifact()); })
      .def_static("from_bytes",
                  [](const nb::bytes& file) { return Library::open_bytes(span_of(file)); })
      .def("executable", Executable::within)
      .def("graph_name",
           [](const Library& self) -> nb::object {
             const char* name = ferrule_library_graph_name(self.get());
             if (name == nullptr) return nb::none();
             return from_text(name);
           })
      .def(
          "save",
          [](const Library& self, nb::handle path) {
            write_file(to_path(path, "the path"), self.bytes());
          },
          "path"_a.none());

  nb::class_<Executable> type(module, "Executable");
  type.def_static("from_bytes",
                  [](const nb::bytes& code) { return Executable::load_bytes(span_of(code)); })

      .def("set_library", &Executable::set_library)
      .def("to_bytes", [](const Executable& self) { return from_bytes(self.bytes()); })
      .def(
          "save",
          [](const Executable& self, nb::handle path) { self.save(to_path(path, "the path")); },
          "path"_a.none())
      .def(
          "move_late_bound",
          [](Executable& self, nb::handle path, uint64_t byte_limit) {
            self.move_late_bound(to_path(path, "the path"), byte_limit);
          },
          "path"_a.none(), "byte_limit"_a)
      .def(
          "load_late_bound",
          [](Executable& self, nb::handle path) {
            self.load_late_bound(to_path(path, "the path"));
          },
          "path"_a.none())
      .def("move_late_bound_bytes",
           [](Executable& self, uint64_t byte_limit) {
             return from_bytes(self.move_late_bound_bytes(byte_limit));
           })
      .def("load_late_bound_bytes",
           [](Executable& self, const nb::bytes& params) {
             self.load_late_bound_bytes(span_of(params));
           })
      .def("globals", [](const Executable& self) { return from_names(self.globals()); })
      .def("kernels", [](const Executable& self) { return from_names(self.kernels()); })
      .def(
          "parameters",
          [](const Executable& self, nb::handle function) {
            return from_names(self.parameters(to_text(function, "the function's name")));
          },
          "function"_a.none());

  using Listing = std::pair<const char*, std::string (Executable::*)() const>;
  for (const auto& [name, listing] : {Listing{"disassemble", &Executable::disassemble},
                                      {"list_constants", &Executable::list_constants},
                                      {"list_devices", &Executable::list_devices},
                                      {"list_kernels", &Executable::list_kernels},
                                      {"statistics", &Executable::statistics},
                                      {"describe", &Executable::describe}}) {
    type.def(name, [list = listing](const Executable& self) { return from_text((self.*list)()); });
  }
}

void define_machine(nb::module_& module) {
  nb::enum_<FerruleValueKind>(module, "Kind")
      .value("TENSOR", FERRULE_VALUE_TENSOR)
      .value("ADT", FERRULE_VALUE_ADT)
      .value("CLOSURE", FERRULE_VALUE_CLOSURE)
      .value("STORAGE", FERRULE_VALUE_STORAGE);

  nb::class_<Value>(module, "Value")
      .def_static("tensor", to_tensor, "array"_a.none(), "role"_a, "name"_a.none())
      .def_static("adt", &Value::adt)
      .def("kind", &Value::kind)
      .def("numpy", to_numpy)
      .def("array", [](const Value& self) { return from_any_tensor(self.tensor()); })
      .def("device", [](const Value& self) { return to_pair(self.view().device); })
      .def("shape", shape_of)
      .def("dtype", [](const Value& self) { return ferrule_dtype_name(self.view().dtype); })
      .def("tag", &Value::tag)
      .def("size", &Value::size)
      .def("field", &Value::operator[]);

  using Values = std::vector<Value>;
  nb::class_<VirtualMachine>(module, "Machine")
      .def(
          "__init__",
          [](VirtualMachine* self, const Executable& executable, nb::handle threads,
             nb::handle limits, nb::handle device) {
            LoadOptions options = to_options(threads, limits, device);
            options.should_stop = Interruptible::should_stop;
            new (self) VirtualMachine(executable, options);
          },
          "executable"_a, "threads"_a.none(), "limits"_a.none(), "device"_a = nb::none())
      .def("invoke",
           [](const VirtualMachine& self, nb::handle function, const Values& arguments) {
             const std::string name = to_text(function, "the function's name");
             return Interruptible::call([&] { return self.invoke(name, arguments); });
           })
      .def("invoke_closure",
           [](const VirtualMachine& self, const Value& closure, const Values& arguments) {
             return Interruptible::call([&] { return self.invoke_closure(closure, arguments); });
           });
}

void define(nb::module_& module) {
  define_executable(module);
  define_machine(module);
  define_graph(module);
  define_functions(module);
  module.def("open_module", open_module, "path"_a.none());
  module.def("save_params", save_params);
  module.def("load_params", load_params);
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_vm, module) { ferrule::python::define(module); }
