#include "tools/ferrule/source_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

Json to_json(const std::vector<SourceTensor>& tensors) {
  Json list = Json::array();
  for (const SourceTensor& tensor : tensors) {
    Json shape = Json::array();
    for (const std::string& extent : tensor.shape) {
      shape.push_back(is_number(extent) ? Json::parse(extent, nullptr, false) : Json(extent));
    }
    list.push_back({{"name", tensor.name}, {"dtype", tensor.dtype}, {"shape", shape}});
    if (tensor.scales.empty()) continue;
    list.back()["scales"] = tensor.scales;
    list.back()["zero_points"] = tensor.zero_points;
  }
  return list;
}

std::string describe_quantization(const SourceTensor& tensor) {
  if (tensor.scales.empty()) return "";
  if (tensor.scales.size() > 1)
    return fmt::format("{} scales and zero points", tensor.scales.size());
  return fmt::format("scale {}, zero point {}", tensor.scales[0], tensor.zero_points[0]);
}

std::vector<Row> to_rows(const std::vector<SourceTensor>& tensors) {
  std::vector<Row> rows;
  for (const SourceTensor& tensor : tensors) {
    rows.push_back({tensor.name, tensor.dtype, fmt::format("[{}]", fmt::join(tensor.shape, ", ")),
                    describe_quantization(tensor)});
  }
  return rows;
}

}  // namespace

Json to_json(const SourceDescription& source) {
  return {{"format", "source"},
          {"language", source.format},
          {"producer", source.producer},
          {"inputs", to_json(source.inputs)},
          {"outputs", to_json(source.outputs)},
          {"operators", source.operators},
          {"unsupported", source.unsupported},
          {"weight_bytes", source.weight_bytes}};
}

void print_source(const SourceDescription& source) {
  print_section("Inputs", "<<<<", to_rows(source.inputs));
  print_section("Outputs", "<<<<", to_rows(source.outputs));
  std::vector<Row> operators;
  for (const auto& [name, count] : source.operators) {
    const bool lacking = std::ranges::count(source.unsupported, name) > 0;
    operators.push_back({name, std::to_string(count), lacking ? "unsupported" : ""});
  }
  print_section("Operators", "<><", operators);
}

}  // namespace ferrule::cli
