#include "python/bindings/model.hpp"

#include <fmt/core.h>

#include <utility>

#include "python/bindings/gil.hpp"
#include "runtime/formats/header.hpp"

namespace ferrule::python {
namespace {

/// Runs a model or an instance.
template <class Runnable>
nb::list run_on(Runnable& runnable, const Arguments& arguments, GpuCall& call,
                const Ports& outputs) {
  std::vector<Tensor> results = Interruptible::call([&] {
    const auto stream = call.use_stream();
    return runnable.run(arguments.inputs());
  });
  call.finish();
  return from_results(std::move(results), outputs, call);
}

DLDevice to_device(nb::handle value) {
  if (value.is_none()) return {};
  const std::string name = to_text(value, "the device");
  if (name == "cpu") return {kDLCPU, 0};
  if (!name.starts_with("cuda") && !name.starts_with("opencl"))
    throw Error(fmt::format("the device must be 'cpu', 'cuda' or 'opencl', not '{}'", name));
  return to_gpu_device(value);
}

}  // namespace

Ports ports_of(const std::vector<formats::Port>& ports,
               const std::map<std::string, std::string>& state) {
  std::vector<TensorInfo> infos;
  for (const formats::Port& port : ports) {
    TensorInfo info{port.name, port.type.dtype, port.has_rank, port.type.shape};
    for (size_t axis = 0; axis < info.shape.size(); ++axis) {
      info.dim_names.push_back(port.size_name(axis));
    }
    info.container = static_cast<FerruleContainer>(port.container);
    info.assigned = port.is_assigned;
    if (const auto partner = state.find(port.name); partner != state.end())
      info.state = partner->second;
    infos.push_back(std::move(info));
  }
  return Ports(std::move(infos));
}

LoadOptions to_options(nb::handle threads, nb::handle limits, nb::handle device) {
  const DLDevice chosen = to_device(device);
  if (limits.is_none()) return {.threads = to_threads(threads), .device = chosen};
  if (!nb::isinstance(limits, nb::module_::import_("ferrule").attr("Limits"))) {
    wrong_type(limits, "limits", "a ferrule.Limits or None");
  }
  const auto limit = [&](const char* name) { return to_limit(limits.attr(name), name); };
  return {.threads = to_threads(threads),
          .max_call_depth = limit("max_call_depth"),
          .max_memory_bytes = limit("max_memory_bytes"),
          .max_steps = limit("max_steps"),
          .device = chosen};
}

PythonModel::PythonModel(const std::filesystem::path& path, const LoadOptions& options)
    : options_(options) {
  adopt(Model::load(path, interruptible_options()));
}

PythonModel::PythonModel(std::span<const std::byte> artifact, const LoadOptions& options)
    : options_(options) {
  const auto header = formats::read_header(artifact);
  try {
    formats::check_runs_here(artifact);
  } catch (const Error& error) {
    if (!header) throw;
    refusal_ = fmt::format("this machine cannot run the model: {}", error.what());
  }
  const auto metadata = header
                            ? formats::read_metadata(text_of(header->level().metadata.of(artifact)))
                            : formats::Metadata();
  if (refusal_.empty() && metadata.device_type == kDLCPU) {
    adopt(Model::load_bytes(artifact, interruptible_options()));
    return;
  }
  inputs_ = ports_of(metadata.inputs, metadata.state);
  std::map<std::string, std::string> sources;
  for (const auto& [input, output] : metadata.state) sources[output] = input;
  outputs_ = ports_of(metadata.outputs, sources);
  foreign_.assign(artifact.begin(), artifact.end());
}

LoadOptions PythonModel::interruptible_options() const {
  LoadOptions options = options_;
  options.should_stop = Interruptible::should_stop;
  return options;
}

void PythonModel::adopt(Model model) {
  inputs_ = Ports(model.inputs());
  outputs_ = Ports(model.outputs());
  loaded_ = std::move(model);
}

const Model& PythonModel::loaded() const {
  if (!refusal_.empty()) throw Error(refusal_);
  if (!loaded_) loaded_ = Model::load_bytes(foreign_, interruptible_options());
  return *loaded_;
}

nb::list PythonModel::run(nb::handle inputs, nb::handle stream) const {
  const Model& model = loaded();
  GpuCall call(model.device(), stream);
  return run_on(model, Arguments(inputs, inputs_, "the model", "input", call), call, outputs_);
}

PythonInstance::PythonInstance(nb::handle model)
    : PythonInstance(model, nb::cast<const PythonModel&>(model)) {}

PythonInstance::PythonInstance(nb::handle object, const PythonModel& model)
    : model_(nb::borrow(object)),
      device_(model.loaded().device()),
      instance_(model.loaded().instance()),
      inputs_(model.inputs().where_state_is(false)),
      outputs_(model.outputs().where_state_is(false)),
      state_(model.inputs().where_state_is(true)) {}

nb::list PythonInstance::run(nb::handle inputs, nb::handle stream) {
  GpuCall call(device_, stream);
  return run_on(instance_, Arguments(inputs, inputs_, "the instance", "input", call), call,
                outputs_);
}

nb::dict PythonInstance::get_state() const {
  const nb::list values = from_results(Interruptible::call([&] { return instance_.get_state(); }),
                                       state_, GpuCall(device_, nb::none()));
  nb::dict state;
  for (size_t i = 0; i < values.size(); ++i) state[from_text(state_.infos()[i].name)] = values[i];
  return state;
}

void PythonInstance::set_state(nb::handle values) {
  GpuCall call(device_, nb::none());  // It follows the default stream, and waits.
  const Arguments arguments(values, state_, "set_state", "state", call);
  const WithoutGil unlocked;
  instance_.set_state(arguments.inputs());
}

void PythonInstance::reset() {
  const WithoutGil unlocked;
  instance_.reset();
}

}  // namespace ferrule::python
