#include "python/bindings/build.hpp"

#include "python/bindings/gil.hpp"
#include "python/bindings/request.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

nb::bytes as_bytes(std::span<const std::byte> data) { return nb::bytes(data.data(), data.size()); }

nb::list as_list(const auto& items, const auto& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::tuple from_function(const CompiledFunction& function) {
  return nb::make_tuple(from_text(function.symbol), from_text(function.loops), function.flops,
                        function.io_bytes, function.constant_bytes, function.workspace_bytes);
}

nb::tuple from_module(const external::Module& module) {
  const auto names = [](const auto& list) { return nb::tuple(as_list(list, from_text)); };
  return nb::make_tuple(from_text(module.backend), from_text(module.symbol),
                        from_text(module.unit.source), as_bytes(module.unit.object),
                        names(module.nodes), names(module.constants), names(module.libraries));
}

CompiledModel build(nb::handle source, nb::handle target, nb::handle name, nb::handle executor,
                    nb::handle shapes, nb::handle constants, nb::handle backends,
                    nb::handle tvm_version, Format format, nb::handle placement,
                    bool tensor_cores) {
  CompileRequest request(target, executor, shapes, constants, backends);
  request.set_gpu_options(placement, tensor_cores);
  CompileOptions& options = request.options();
  options.name = to_text(name, "mod_name");
  options.format = format;
  options.keep_parts = true;
  if (!tvm_version.is_none()) options.tvm_version = to_text(tvm_version, "tvm_version");
  return request.run(source);
}

const GraphParts& parts_of(const CompiledModel& model) {
  if (!model.parts) throw Error("the model was compiled to bytecode, and has no graph");
  return *model.parts;
}

void save(const CompiledModel& model, nb::handle path, Format format, bool links_params) {
  const std::filesystem::path destination = to_path(path, "the path");
  const WithoutGil unlocked;
  parts_of(model).package(format, links_params).save(destination);
}

}  // namespace

void bind_build(nb::module_& module) {
  using Self = const CompiledModel&;
  nb::enum_<Format>(module, "Format")
      .value("ARTIFACT", Format::Artifact)
      .value("TVM", Format::Tvm)
      .value("OBJECT", Format::Object);
  nb::class_<CompiledModel>(module, "Built")
      .def("format", [](Self self) { return self.format; })
      .def("target", [](Self self) { return from_text(self.summary.target); })
      .def("library", [](Self self) { return as_bytes(self.library); })
      .def("graph_json", [](Self self) { return from_text(self.graph_json); })
      .def("params", [](Self self) { return as_bytes(self.params); })
      .def("code", [](Self self) { return as_bytes(self.code); })
      .def("main", [](Self self) { return from_function(parts_of(self).main); })
      .def("kernels", [](Self self) { return as_list(parts_of(self).kernels, from_function); })
      .def("external_modules",
           [](Self self) { return as_list(self.external_modules, from_module); })
      .def("storage_ids",
           [](Self self) {
             nb::dict ids;
             for (const auto& [name, id] : parts_of(self).storage_ids) ids[from_text(name)] = id;
             return ids;
           })
      .def("save", save, "path"_a.none(), "format"_a, "link_params"_a);
  module.def("build", build, "source"_a.none(), "target"_a.none(), "name"_a.none(),
             "executor"_a.none(), "shapes"_a.none(), "constants"_a.none(), "backends"_a.none(),
             "tvm_version"_a.none(), "format"_a, "placement"_a.none(), "tensor_cores"_a);
}

}  // namespace ferrule::python
