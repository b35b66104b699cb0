// <ferrule/runtime.h>, on top of runtime/model.
#include "runtime/c_api.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "runtime/core/cpu_count.hpp"
#include "runtime/core/transfer.hpp"
#include "runtime/model/instance.hpp"
#include "runtime/model/model.hpp"

namespace ferrule::runtime {
namespace {

/// The caller may know fewer fields than this version, or more.
FerruleLoadOptions known_options(const FerruleLoadOptions* given) {
  FerruleLoadOptions options = FERRULE_LOAD_OPTIONS_INIT;
  if (given == nullptr) return options;
  if (given->struct_size < offsetof(FerruleLoadOptions, threads) + sizeof(options.threads)) {
    refuse("the options do not start from FERRULE_LOAD_OPTIONS_INIT");
  }
  const std::span bytes(reinterpret_cast<const char*>(given), given->struct_size);
  const size_t known = std::min(bytes.size(), sizeof(options));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    refuse("an option is set that Ferrule ", FERRULE_VERSION, " does not have");
  }
  std::memcpy(&options, given, known);
  return options;
}

int thread_count(int threads) {
  if (threads < 0 || threads > FERRULE_MAX_THREADS) {
    refuse("the number of threads is ", threads, ", but must be from 1 to ", FERRULE_MAX_THREADS,
           ", or 0 for all that are available");
  }
  return threads > 0 ? threads : std::min(available_cpus(), FERRULE_MAX_THREADS);
}

}  // namespace

std::string& last_error() {
  thread_local std::string message;
  return message;
}

FerruleStatus report_exception() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      last_error() = error.what();
      return FERRULE_ERROR;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      last_error() = error.what();
      return FERRULE_INTERNAL_ERROR;
    }
  } catch (const std::bad_alloc&) {
    last_error() = "out of memory";  // Short enough to need no allocation.
    return FERRULE_OUT_OF_MEMORY;
  }
}

Options read_options(const FerruleLoadOptions* given) {
  const FerruleLoadOptions known = known_options(given);
  Options options{thread_count(known.threads),
                  {known.max_call_depth, known.max_memory_bytes, known.max_steps}};
  options.device = known.device;
  if (known.should_stop != nullptr) {
    options.should_stop = [ask = known.should_stop, user = known.user] { return ask(user) != 0; };
  }
  return options;
}

const DLTensor& checked_tensor(const DLTensor* tensor, const char* parameter) {
  const DLDevice device = required(tensor, parameter)->device;
  admitted_type(*tensor, text("the ", parameter), is_gpu(device) ? &open_gpu(device) : nullptr);
  return *tensor;
}

char* copy_string(const std::string& string) {
  char* copy = strdup(string.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

}  // namespace ferrule::runtime

using namespace ferrule::runtime;
using ferrule::MappedFile;
using ferrule::refuse;
using ferrule::formats::ModelFiles;

struct FerruleModel {
  FerruleModel(ModelFiles files, const Options& options)
      : shared(std::make_shared<const Model>(std::move(files), options)) {}

  std::shared_ptr<const Model> shared;  ///< With its instances.
};

struct FerruleInstance : Instance {
  using Instance::Instance;
};

namespace {

const Model& model_of(const FerruleModel* model) { return *required(model, "model")->shared; }

FerruleModel* load(ModelFiles files, const Options& options) {
  if (files.is_kernel()) refuse(files.name, ": it is a composite kernel; load it as a Kernel");
  return new FerruleModel(std::move(files), options);
}

}  // namespace

const char* ferrule_last_error() { return last_error().c_str(); }

const char* ferrule_version() { return FERRULE_VERSION; }

const char* ferrule_dtype_name(DLDataType dtype) { return ferrule::formats::dtype_name(dtype); }

FerruleStatus ferrule_model_load(const char* path, const FerruleLoadOptions* options,
                                 FerruleModel** model) {
  return guarded([&] {
    required(model, "model");
    const Options known = read_options(options);
    *model = load(ModelFiles::open(required(path, "path")), known);
  });
}

FerruleStatus ferrule_model_load_bytes(const void* data, size_t size,
                                       const FerruleLoadOptions* options, FerruleModel** model) {
  return guarded([&] {
    required(model, "model");
    const Options known = read_options(options);
    const auto bytes = array(static_cast<const std::byte*>(data), size, "data");
    *model = load(ModelFiles::open(MappedFile::in_memory(bytes, "the model in memory")), known);
  });
}

void ferrule_model_free(FerruleModel* model) { delete model; }

FerruleStatus ferrule_model_bytes(const FerruleModel* model, const void** data, size_t* size) {
  return guarded([&] {
    const ModelFiles& files = model_of(model).files();
    if (files.is_folder)
      refuse("the model is not one file: it was loaded from the folder ", files.name);
    required(data, "data");
    *required(size, "size") = files.library->bytes().size();
    *data = files.library->bytes().data();
  });
}

int32_t ferrule_model_threads(const FerruleModel* model) {
  return model->shared->executor().threads();
}

DLDevice ferrule_model_device(const FerruleModel* model) { return model->shared->device(); }

size_t ferrule_model_input_count(const FerruleModel* model) {
  return model->shared->signature().inputs().size();
}

size_t ferrule_model_output_count(const FerruleModel* model) {
  return model->shared->signature().outputs().size();
}

const FerruleTensorInfo* ferrule_model_input(const FerruleModel* model, size_t index) {
  return info_at(model->shared->signature().input_infos(), index);
}

const FerruleTensorInfo* ferrule_model_output(const FerruleModel* model, size_t index) {
  return info_at(model->shared->signature().output_infos(), index);
}

FerruleStatus ferrule_model_run(const FerruleModel* model, const char* const* names,
                                const DLTensor* inputs, size_t input_count,
                                DLManagedTensor** outputs, size_t output_count) {
  return guarded([&] {
    model_of(model).run({names, array(inputs, input_count, "inputs")},
                        array(outputs, output_count, "outputs"));
  });
}

FerruleStatus ferrule_model_run_into(const FerruleModel* model, const char* const* names,
                                     const DLTensor* inputs, size_t input_count,
                                     const DLTensor* outputs, size_t output_count) {
  return guarded([&] {
    model_of(model).run_into({names, array(inputs, input_count, "inputs")},
                             array(outputs, output_count, "outputs"));
  });
}

void ferrule_tensor_free(DLManagedTensor* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}

FerruleStatus ferrule_instance_create(const FerruleModel* model, FerruleInstance** instance) {
  return guarded([&] {
    required(instance, "instance");
    *instance = new FerruleInstance(required(model, "model")->shared);
  });
}

void ferrule_instance_free(FerruleInstance* instance) { delete instance; }

FerruleStatus ferrule_instance_run(FerruleInstance* instance, const char* const* names,
                                   const DLTensor* inputs, size_t input_count,
                                   DLManagedTensor** outputs, size_t output_count) {
  return guarded([&] {
    required(instance, "instance")
        ->run({names, array(inputs, input_count, "inputs")},
              array(outputs, output_count, "outputs"));
  });
}

FerruleStatus ferrule_instance_get_state(FerruleInstance* instance, DLManagedTensor** values,
                                         size_t count) {
  return guarded(
      [&] { required(instance, "instance")->get_state(array(values, count, "values")); });
}

FerruleStatus ferrule_instance_set_state(FerruleInstance* instance, const char* const* names,
                                         const DLTensor* values, size_t count) {
  return guarded(
      [&] { required(instance, "instance")->set_state({names, array(values, count, "values")}); });
}

FerruleStatus ferrule_instance_reset(FerruleInstance* instance) {
  return guarded([&] { required(instance, "instance")->reset(); });
}

FerruleStatus ferrule_model_profile(const FerruleModel* model, const char* const* names,
                                    const DLTensor* inputs, size_t input_count,
                                    FerruleProfileCallback callback, void* user) {
  return guarded([&] {
    required(callback, "callback");
    const Arguments arguments{names, array(inputs, input_count, "inputs")};
    for (const FerruleProfileEvent& event : model_of(model).profile(arguments)) {
      callback(user, &event);
    }
  });
}

FerruleStatus ferrule_model_describe(const FerruleModel* model, char** json) {
  return guarded([&] {
    required(json, "json");
    *json = copy_string(model_of(model).files().describe());
  });
}

FerruleStatus ferrule_describe(const char* path, char** json) {
  return guarded([&] {
    required(json, "json");
    *json = copy_string(ModelFiles::open(required(path, "path")).describe());
  });
}

void ferrule_string_free(char* string) { std::free(string); }
