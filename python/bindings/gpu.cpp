#include "python/bindings/gpu.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include <span>

#include "python/bindings/gil.hpp"
#include "python/bindings/gpu_call.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

std::span<const int64_t> extents_of(const GpuArray& array) {
  return {array.view().shape, static_cast<size_t>(array.view().ndim)};
}

nb::tuple shape_of(const GpuArray& array) {
  nb::list shape;
  for (const int64_t extent : extents_of(array)) shape.append(extent);
  return nb::tuple(shape);
}

nb::object dtype_of(const GpuArray& array) { return numpy_dtype(array.view().dtype); }

std::string summarise(const GpuArray& array) {
  return fmt::format("<ferrule.GpuArray {}[{}] on {}>", ferrule_dtype_name(array.view().dtype),
                     fmt::join(extents_of(array), ", "), device_name(array.view().device));
}

nb::tuple open_gpu(nb::handle name) {
  const DLDevice device = to_gpu_device(name);
  return to_pair([&] {
    const WithoutGil unlocked;
    return GpuDevice(device).dlpack();
  }());
}

}  // namespace

void define_gpu(nb::module_& module) {
  nb::class_<GpuArray>(
      module, "GpuArray", nb::is_weak_referenceable(),
      "An array on a GPU, from to_gpu() or a run. The GPU may still be computing it.")
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype", dtype_of)
      .def_prop_ro(
          "device", [](const GpuArray& self) { return device_name(self.view().device); },
          "Such as 'cuda:0'.")
      .def("numpy", &GpuArray::numpy, "A copy on the host.")
      .def("wait", &GpuArray::wait, "Returns when the GPU has computed it.")
      .def("copy_from", &GpuArray::copy_from, "array"_a.none(),
           "Copies in an array of the same type and shape, from any device.")
      .def("__dlpack__", &GpuArray::to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const GpuArray& self) { return to_pair(self.view().device); })
      .def("__array__",
           [](const GpuArray& /*self*/, const nb::args& /*args*/, const nb::kwargs& /*kwargs*/) {
             throw Error("the array is on a GPU; copy it to the host with numpy()");
           })
      .def("__repr__", summarise)
      .attr("__module__") = "ferrule";

  module.def("to_gpu", GpuArray::copy_of, "array"_a.none(), "device"_a.none(),
             "A copy of an array on a GPU, such as 'cuda', 'opencl:1' or a model's `device`.");
  module.def("synchronize", synchronize, "Waits for every run that has been queued on a GPU.");
  module.def("share_gpu_array", GpuArray::share, "array"_a.none());
  module.def("open_gpu", open_gpu, "device"_a.none());
}

}  // namespace ferrule::python
