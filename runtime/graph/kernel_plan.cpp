// The plan of a composite kernel, which needs no graph: one call on the user's own tensors.
#include "runtime/formats/message.hpp"
#include "runtime/graph/plan.hpp"

namespace ferrule::runtime {

Plan make_kernel_plan(const formats::Metadata& metadata, const Library& library, DLDevice chosen) {
  using Kind = Plan::Place::Kind;
  Plan plan{.inputs = metadata.inputs, .outputs = metadata.outputs, .cost = metadata.cost};
  plan.subject = "the kernel";
  if (metadata.device_type != kDLCPU)
    plan.open_gpu(metadata.device_type, metadata.device_architecture, chosen);
  const DLDevice device = plan.gpu != nullptr ? plan.gpu->device() : kHost;
  plan.input_devices.assign(plan.inputs.size(), device);
  const auto add_arguments = [&](const std::vector<formats::Port>& ports, Kind kind) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!ports[i].is_static())
        refuse("the kernel's argument '", ports[i].name, "' is not static");
      plan.arguments.push_back({ports[i].type, {kind, i, device}});
    }
  };
  add_arguments(plan.inputs, Kind::Input);
  add_arguments(plan.outputs, Kind::Output);
  for (size_t i = 0; i < plan.outputs.size(); ++i)
    plan.results.push_back({Kind::Output, i, device});

  if (metadata.kernels.size() != 1) refuse("its metadata should list one kernel");
  const std::string& symbol = metadata.kernels.front().symbol;
  const PackedFunction kernel = library.function(symbol);
  if (kernel == nullptr) refuse("it does not define the kernel '", symbol, "'");
  plan.steps.push_back({.name = metadata.name,
                        .symbol = symbol,
                        .kernel = kernel,
                        .argument_count = plan.arguments.size(),
                        .is_on_gpu = is_gpu(device)});
  return plan;
}

}  // namespace ferrule::runtime
