#include "runtime/formats/metadata.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "runtime/formats/json.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::formats {
namespace {

using Cost = Metadata::Cost;

constexpr auto kCostFields = std::to_array<std::pair<const char*, uint64_t Cost::*>>({
    {"flops", &Cost::flops},
    {"io_bytes", &Cost::io_bytes},
    {"constant_bytes", &Cost::constant_bytes},
    {"shared_workspace_bytes", &Cost::shared_workspace_bytes},
    {"thread_workspace_bytes", &Cost::thread_workspace_bytes},
});

constexpr auto kContainerNames =
    std::to_array<std::string_view>({"", "sequence", "optional", "optional sequence"});

Cost read_cost(const JsonField& field) {
  Cost cost;
  for (const auto& [key, member] : kCostFields) cost.*member = field[key].integer();
  return cost;
}

DLDataType read_dtype(const JsonField& field) {
  const std::optional<DLDataType> dtype = parse_dtype(field.string());
  if (!dtype) field.expected("a known element type");
  return *dtype;
}

Port::Container read_container(const JsonField& field) {
  const auto* found = std::ranges::find(kContainerNames, field.string());
  if (found == kContainerNames.end()) field.expected("a known container");
  return static_cast<Port::Container>(found - kContainerNames.begin());
}

Port read_port(const JsonField& field) {
  Port port{field["name"].string(), {read_dtype(field["dtype"])}};
  port.has_rank = field.has("shape");
  if (port.has_rank) port.type.shape = field["shape"].integers(kFreeExtent);
  if (field.has("size_names")) port.size_names = field["size_names"].strings();
  if (field.has("container")) port.container = read_container(field["container"]);
  port.is_assigned = field.has("access") && field["access"].string() == "update";
  if (!port.size_names.empty() && port.size_names.size() != port.type.shape.size()) {
    field["size_names"].expected("a list with a name for each axis");
  }
  TensorType smallest = port.type;
  std::ranges::replace(smallest.shape, kFreeExtent, 0);
  smallest.verify(text("'", port.name, "'"));
  return port;
}

Metadata::Term read_term(const JsonField& field) {
  return {field["coefficient"].integer(INT64_MIN), field["extents"].map([](const JsonField& pair) {
            return Metadata::Term::Extent{static_cast<size_t>(pair[0].integer()),
                                          static_cast<size_t>(pair[1].integer())};
          })};
}

Metadata::Kernel read_kernel(const JsonField& field) {
  Metadata::Kernel kernel{field["symbol"].string(), read_cost(field)};
  if (field.has("flop_terms")) kernel.flop_terms = field["flop_terms"].map(read_term);
  kernel.is_on_gpu = field.has("device_type") && field["device_type"].integer() != kDLCPU;
  return kernel;
}

Metadata::Weight read_weight(const JsonField& field) {
  Metadata::Weight weight{field["name"].string(),
                          {read_dtype(field["dtype"]), field["shape"].integers()},
                          static_cast<uint64_t>(field["offset"].integer())};
  weight.type.verify(text("'", weight.name, "'"));
  return weight;
}

size_t read_position(const JsonField& field, size_t count) {
  return field.integer(0, static_cast<int64_t>(count) - 1);
}

Metadata::Cache read_cache(const JsonField& field, const Metadata& metadata) {
  const size_t output = read_position(field["output"], metadata.outputs.size());
  return {read_position(field["input"], metadata.inputs.size()), output,
          read_position(field["axis"], metadata.outputs[output].type.shape.size())};
}

void write_cost(Json& object, const Cost& cost) {
  for (const auto& [key, member] : kCostFields)
    object[key] = std::min<uint64_t>(cost.*member, INT64_MAX);
}

Json write_ports(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json& item = list.emplace_back();
    item["name"] = port.name;
    item["dtype"] = dtype_name(port.type.dtype);
    if (port.has_rank) item["shape"] = port.type.shape;
    if (!std::ranges::all_of(port.size_names, &std::string::empty)) {
      item["size_names"] = port.size_names;
    }
    if (port.container != Port::Container::None) item["container"] = container_name(port.container);
    if (port.is_assigned) item["access"] = "update";
  }
  return list;
}

Json write_term(const Metadata::Term& term) {
  Json item;
  item["coefficient"] = term.coefficient;
  Json& extents = item["extents"] = Json::array();
  for (const auto& [argument, axis] : term.extents) extents.push_back(std::array{argument, axis});
  return item;
}

}  // namespace

bool Port::is_static() const {
  return container == Container::None && has_rank &&
         std::ranges::count(type.shape, kFreeExtent) == 0;
}

const std::string& Port::size_name(size_t axis) const {
  static const std::string none;
  return axis < size_names.size() && type.shape[axis] == kFreeExtent ? size_names[axis] : none;
}

std::string Port::shape_text() const {
  if (!has_rank) return "[...]";
  std::string result;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (axis > 0) result += ", ";
    if (type.shape[axis] != kFreeExtent) {
      result += text(type.shape[axis]);
    } else {
      result += size_name(axis).empty() ? "?" : size_name(axis);
    }
  }
  return "[" + result + "]";
}

std::string_view container_name(Port::Container container) {
  return kContainerNames.at(static_cast<size_t>(container));
}

Metadata read_metadata(std::string_view json) {
  const Json document = parse_json(json);
  const JsonField root(document, "metadata");
  Metadata metadata;
  metadata.name = root["name"].string();
  metadata.inputs = root["inputs"].map(read_port);
  metadata.outputs = root["outputs"].map(read_port);
  metadata.cost = read_cost(root);
  metadata.arena_bytes = root["arena_bytes"].integer();
  metadata.peak_live_bytes = root["peak_live_bytes"].integer();
  metadata.kernels = root["kernels"].map(read_kernel);
  metadata.calls = root["calls"].map([&](const JsonField& call) {
    return Metadata::Call{static_cast<size_t>(call["node"].integer()),
                          read_position(call["kernel"], metadata.kernels.size()),
                          call["sources"].strings()};
  });
  if (root.has("state")) {
    const auto pairs = root["state"].map([](const JsonField& pair) {
      return std::pair(pair["input"].string(), pair["output"].string());
    });
    metadata.state.insert(pairs.begin(), pairs.end());
  }
  const std::string executor = root.has("executor") ? root["executor"].string() : "";
  metadata.is_bytecode = executor == "vm";
  metadata.is_kernel = executor == "none";
  if (root.has("weights")) metadata.weights = root["weights"].map(read_weight);
  if (root.has("caches"))
    metadata.caches =
        root["caches"].map([&](const JsonField& it) { return read_cache(it, metadata); });
  if (root.has("device_type")) {
    metadata.device_type = static_cast<int>(root["device_type"].integer());
    metadata.device_architecture = static_cast<int>(root["device_architecture"].integer());
    metadata.device_arena_bytes = root["device_arena_bytes"].integer();
    metadata.device_constant_bytes = root["device_constant_bytes"].integer();
  }
  return metadata;
}

std::string write_metadata(const Metadata& metadata) {
  Json root;
  root["name"] = metadata.name;
  if (metadata.is_bytecode) root["executor"] = "vm";
  if (metadata.is_kernel) root["executor"] = "none";
  if (metadata.device_type != kDLCPU) {
    root["device_type"] = metadata.device_type;
    root["device_architecture"] = metadata.device_architecture;
    root["device_arena_bytes"] = metadata.device_arena_bytes;
    root["device_constant_bytes"] = metadata.device_constant_bytes;
  }
  root["inputs"] = write_ports(metadata.inputs);
  root["outputs"] = write_ports(metadata.outputs);
  write_cost(root, metadata.cost);
  root["arena_bytes"] = metadata.arena_bytes;
  root["peak_live_bytes"] = metadata.peak_live_bytes;
  Json& kernels = root["kernels"] = Json::array();
  for (const Metadata::Kernel& kernel : metadata.kernels) {
    Json& item = kernels.emplace_back();
    item["symbol"] = kernel.symbol;
    if (kernel.is_on_gpu) item["device_type"] = metadata.device_type;
    write_cost(item, kernel.cost);
    for (const Metadata::Term& term : kernel.flop_terms) {
      item["flop_terms"].push_back(write_term(term));
    }
  }
  Json& calls = root["calls"] = Json::array();
  for (const Metadata::Call& call : metadata.calls) {
    Json& item = calls.emplace_back();
    item["node"] = call.node;
    item["kernel"] = call.kernel;
    item["sources"] = call.sources;
  }
  for (const auto& [input, output] : metadata.state) {
    Json& item = root["state"].emplace_back();
    item["input"] = input;
    item["output"] = output;
  }
  for (const Metadata::Weight& weight : metadata.weights) {
    Json& item = root["weights"].emplace_back();
    item["name"] = weight.name;
    item["dtype"] = dtype_name(weight.type.dtype);
    item["shape"] = weight.type.shape;
    item["offset"] = weight.offset;
  }
  for (const auto& [input, output, axis] : metadata.caches) {
    Json& item = root["caches"].emplace_back();
    item["input"] = input;
    item["output"] = output;
    item["axis"] = axis;
  }
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ferrule::formats
