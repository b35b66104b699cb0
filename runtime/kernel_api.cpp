// <ferrule/kernel.h>. To the runtime, a composite kernel is a model whose plan has one step.
#include "ferrule/kernel.h"
#include "runtime/c_api.hpp"
#include "runtime/model/model.hpp"

using namespace ferrule::runtime;
using ferrule::MappedFile;
using ferrule::formats::ModelFiles;

struct FerruleKernel : Model {
  using Model::Model;
};

namespace {

FerruleKernel* load(ModelFiles files, const Options& options) {
  if (!files.is_kernel()) ferrule::refuse(files.name, ": it is a model, not a composite kernel");
  return new FerruleKernel(std::move(files), options);
}

}  // namespace

FerruleStatus ferrule_kernel_load(const char* path, const FerruleLoadOptions* options,
                                  FerruleKernel** kernel) {
  return guarded([&] {
    required(kernel, "kernel");
    const Options known = read_options(options);
    *kernel = load(ModelFiles::open(required(path, "path")), known);
  });
}

FerruleStatus ferrule_kernel_load_bytes(const void* data, size_t size,
                                        const FerruleLoadOptions* options, FerruleKernel** kernel) {
  return guarded([&] {
    required(kernel, "kernel");
    const Options known = read_options(options);
    const auto bytes = array(static_cast<const std::byte*>(data), size, "data");
    *kernel = load(ModelFiles::open(MappedFile::in_memory(bytes, "the kernel in memory")), known);
  });
}

void ferrule_kernel_free(FerruleKernel* kernel) { delete kernel; }

const void* ferrule_kernel_bytes(const FerruleKernel* kernel, size_t* size) {
  const std::span<const std::byte> bytes = kernel->files().library->bytes();
  *size = bytes.size();
  return bytes.data();
}

const char* ferrule_kernel_name(const FerruleKernel* kernel) {
  return kernel->files().metadata->name.c_str();
}

int32_t ferrule_kernel_threads(const FerruleKernel* kernel) { return kernel->executor().threads(); }

DLDevice ferrule_kernel_device(const FerruleKernel* kernel) { return kernel->device(); }

size_t ferrule_kernel_input_count(const FerruleKernel* kernel) {
  return kernel->signature().inputs().size();
}

size_t ferrule_kernel_output_count(const FerruleKernel* kernel) {
  return kernel->signature().outputs().size();
}

const FerruleTensorInfo* ferrule_kernel_input(const FerruleKernel* kernel, size_t index) {
  return info_at(kernel->signature().input_infos(), index);
}

const FerruleTensorInfo* ferrule_kernel_output(const FerruleKernel* kernel, size_t index) {
  return info_at(kernel->signature().output_infos(), index);
}

FerruleStatus ferrule_kernel_run(const FerruleKernel* kernel, const char* const* names,
                                 const DLTensor* inputs, size_t input_count,
                                 DLManagedTensor** outputs, size_t output_count) {
  return guarded([&] {
    required(kernel, "kernel")
        ->run({names, array(inputs, input_count, "inputs")},
              array(outputs, output_count, "outputs"));
  });
}

FerruleStatus ferrule_kernel_run_into(const FerruleKernel* kernel, const char* const* names,
                                      const DLTensor* inputs, size_t input_count,
                                      const DLTensor* outputs, size_t output_count) {
  return guarded([&] {
    required(kernel, "kernel")
        ->run_into({names, array(inputs, input_count, "inputs")},
                   array(outputs, output_count, "outputs"));
  });
}
