#include "python/bindings/kernel.hpp"

#include <fmt/core.h>

#include "python/bindings/gil.hpp"
#include "python/bindings/model.hpp"
#include "runtime/formats/header.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::python {

PythonKernel::PythonKernel(std::span<const std::byte> artifact, int threads, DLDevice device)
    : artifact_(artifact.begin(), artifact.end()), options_{.threads = threads, .device = device} {
  const auto header = formats::read_header(artifact);
  if (!header) throw Error("the library is not a composite kernel");
  const auto metadata = formats::read_metadata(text_of(header->level().metadata.of(artifact)));
  name_ = metadata.name;
  is_for_gpu_ = metadata.device_type != kDLCPU;
  inputs_ = ports_of(metadata.inputs, {});
  outputs_ = ports_of(metadata.outputs, {});
  scratch_bytes_ = metadata.cost.shared_workspace_bytes + metadata.cost.thread_workspace_bytes;
}

void PythonKernel::load_if_possible() {
  if (is_for_gpu_) return;
  try {
    formats::check_runs_here(artifact_);
  } catch (const Error&) {
    return;
  }
  loaded();
}

const Kernel& PythonKernel::loaded() {
  if (!loaded_) loaded_ = Kernel::load_bytes(artifact_, options_);
  return *loaded_;
}

nb::list PythonKernel::run(nb::handle inputs, nb::handle out, nb::handle stream) {
  const Kernel& kernel = loaded();
  GpuCall call(kernel.device(), stream);
  const Arguments arguments(inputs, inputs_, "the kernel", "input", call);
  if (out.is_none()) {
    std::vector<Tensor> results = [&] {
      const WithoutGil unlocked;
      const auto use = call.use_stream();
      return kernel.run(arguments.inputs());
    }();
    call.finish();
    return from_results(std::move(results), outputs_, call);
  }

  if (!is_list_or_tuple(out)) wrong_type(out, "out", "a list of arrays");
  const nb::tuple items(out);
  const std::vector<TensorInfo>& infos = outputs_.infos();
  if (items.size() != infos.size()) {
    throw Error(fmt::format("the kernel gives {}, but out has {}", counted(infos.size(), "output"),
                            items.size()));
  }
  std::vector<BorrowedArray> arrays;
  std::vector<DLTensor> views;
  arrays.reserve(infos.size());
  views.reserve(infos.size());
  nb::list results;
  for (size_t i = 0; i < infos.size(); ++i) {
    const std::optional<DLTensor> on_gpu = call.borrow(items[i], "output", infos[i].name, true);
    views.push_back(
        on_gpu ? *on_gpu
               : view_of(arrays.emplace_back(to_writable(items[i], "output", infos[i].name))));
    results.append(items[i]);
  }
  {
    const WithoutGil unlocked;
    const auto use = call.use_stream();
    kernel.run_into(arguments.inputs(), views);
  }
  call.finish();
  return results;
}

}  // namespace ferrule::python
