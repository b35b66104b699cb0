// The manifest: a model's signature and its plan, as JSON.
#include <nlohmann/json.hpp>

#include "emit/firmware/files.hpp"
#include "runtime/formats/json.hpp"

namespace ferrule::firmware {
namespace {

using formats::Json;

Json describe_ports(const Network& network, const std::vector<Network::Port>& ports) {
  Json list = Json::array();
  for (const Network::Port& port : ports) {
    Json& entry = list.emplace_back(Json{{"name", port.name},
                                         {"dtype", name_of(network.tensors[port.tensor].dtype)},
                                         {"shape", port.shape},
                                         {"tensor", port.tensor}});
    if (!port.encoding) continue;
    entry["scale"] = port.encoding->scale;
    entry["zero_point"] = port.encoding->zero_point;
  }
  return list;
}

Json describe_tensors(const Network& network, const Plan& plan) {
  Json list = Json::array();
  for (TensorId id = 0; id < network.tensors.size(); ++id) {
    const Network::Tensor& tensor = network.tensors[id];
    Json& entry = list.emplace_back(
        Json{{"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}, {"bytes", tensor.bytes()}});
    const std::optional<Plan::Place>& place = plan.places[id];
    if (!place) continue;
    const Step& step = plan.steps[place->lifetime.first];
    entry["bytes"] = step.bytes_of(network, id);
    entry["offset"] = place->offset;
    entry["first"] = place->lifetime.first;
    entry["last"] = place->lifetime.last;
    if (step.rings.contains(id)) entry["rows"] = step.rings.at(id);
  }
  return list;
}

Json describe_steps(const Firmware& firmware) {
  const auto& [network, plan, code] = firmware;
  Json list = Json::array();
  for (const Step& step : plan.steps) {
    const int64_t offset = plan.scratch_offsets[list.size()];
    Json& entry = list.emplace_back(Json::object());
    if (step.scratch_bytes > 0)
      entry["scratch"] = {{"offset", offset}, {"bytes", step.scratch_bytes}};
    for (int number = step.first; number <= step.last; ++number) {
      const Network::Layer& layer = network.layers[number];
      entry["layers"].push_back({{"kind", code.layers[number].kind},
                                 {"function", code.layers[number].name},
                                 {"sources", layer.sources},
                                 {"inputs", layer.inputs()},
                                 {"output", layer.output()},
                                 {"weight_bytes", code.layers[number].weight_bytes},
                                 {"operations", layer.operations}});
    }
  }
  return list;
}

}  // namespace

std::string write_manifest(const Firmware& firmware) {
  const auto& [network, plan, code] = firmware;
  const Json manifest{{"format", "ferrule-firmware"},
                      {"version", 1},
                      {"name", network.name},
                      {"target", network.target},
                      {"arena_bytes", plan.arena_bytes},
                      {"weight_bytes", code.weight_bytes},
                      {"inputs", describe_ports(network, network.inputs)},
                      {"outputs", describe_ports(network, network.outputs)},
                      {"errors", code.complaints},
                      {"tensors", describe_tensors(network, plan)},
                      {"steps", describe_steps(firmware)}};
  return manifest.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace ferrule::firmware
