#include "tools/ferrule/firmware/report.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "runtime/formats/message.hpp"
#include "tools/ferrule/json.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

constexpr size_t kNameWidth = 48;

std::string in_bytes(uint64_t bytes) { return grouped(bytes) + (bytes == 1 ? " byte" : " bytes"); }

std::string place_of(const Manifest::Range& range) {
  return fmt::format("{} at {}", grouped(range.bytes), grouped(range.offset));
}

std::string place_of(const Manifest::Tensor& tensor) {
  if (!tensor.range) return "-";
  return place_of(*tensor.range) + (tensor.rows > 0 ? ", " + counted(tensor.rows, "row") : "");
}

std::vector<Row> to_rows(const std::vector<Manifest::Port>& ports) {
  std::vector<Row> rows;
  for (const auto& [name, type, tensor, quantization] : ports) {
    rows.push_back(
        {name, formats::dtype_name(type.dtype), list_text(type.shape), in_bytes(type.bytes())});
    if (!quantization) continue;
    rows.back().push_back(
        fmt::format("scale {}, zero point {}", quantization->scale, quantization->zero_point));
  }
  return rows;
}

void print_steps(const Manifest& manifest) {
  if (manifest.steps.empty()) return;
  std::vector<Row> rows{
      {"#", "function", "result", "in the arena", "scratch", "weights", "operations", "nodes"}};
  for (size_t index = 0; index < manifest.steps.size(); ++index) {
    const Manifest::Step& step = manifest.steps[index];
    for (const Manifest::Layer& layer : step.layers) {
      const bool is_first = &layer == &step.layers.front();
      const Manifest::Tensor& result = manifest.tensors[layer.output];
      rows.push_back({is_first ? std::to_string(index) : "+", layer.function, result.type.to_text(),
                      place_of(result), is_first && step.scratch ? place_of(*step.scratch) : "-",
                      grouped(layer.weight_bytes), grouped(layer.operations),
                      list_within(layer.sources, kNameWidth)});
    }
  }
  print_section("Steps", "><<<<>><", std::move(rows));
}

std::vector<Row> summary_of(const Manifest& manifest) {
  std::set<std::string_view> functions;
  size_t layers = 0;
  std::vector<Row> bands;
  for (const Manifest::Step& step : manifest.steps) {
    for (const Manifest::Layer& layer : step.layers) functions.insert(layer.function);
    layers += step.layers.size();
    if (!step.runs_by_rows()) continue;
    bands.push_back({bands.empty() ? "by rows" : "",
                     fmt::format("{}, from '{}' to '{}'", counted(step.layers.size(), "layer"),
                                 abbreviated(step.layers.front().names().front(), kNameWidth),
                                 abbreviated(step.layers.back().names().back(), kNameWidth))});
  }
  std::vector<Row> rows{
      {"kernels", fmt::format("{}, for {}", functions.size(), counted(layers, "layer"))},
      {"weights", in_bytes(manifest.weight_bytes)},
      {"arena", in_bytes(manifest.arena_bytes) + ", besides inputs and outputs"}};
  rows.insert(rows.end(), bands.begin(), bands.end());
  return rows;
}

}  // namespace

void print_firmware_summary(const Manifest& manifest) { print_table("<<", summary_of(manifest)); }

void print_firmware(const Manifest& manifest) {
  std::vector<Row> facts = summary_of(manifest);
  facts.insert(facts.begin(), {{"target", manifest.target}, {"function", manifest.name + "_run"}});
  print_table("<<", std::move(facts));
  print_section("Inputs", "<<<><", to_rows(manifest.inputs));
  print_section("Outputs", "<<<><", to_rows(manifest.outputs));
  std::vector<Row> errors;
  for (const std::string& error : manifest.errors)
    errors.push_back({std::to_string(errors.size() + 1), error});
  print_section("Errors, by status", "><", std::move(errors));
  print_steps(manifest);
}

void print_firmware_cost(const TimingArguments& arguments, const Firmware& firmware,
                         const Firmware::Cost& cost) {
  const Manifest& manifest = firmware.manifest();
  if (arguments.json) {
    return fmt::print("{}", to_text({{"target", manifest.target},
                                     {"board", firmware.board()->machine},
                                     {"instructions", cost.instructions},
                                     {"arena_bytes", manifest.arena_bytes},
                                     {"stack_bytes", cost.stack_bytes},
                                     {"static_ram_bytes", cost.static_ram_bytes},
                                     {"flash_bytes", cost.flash_bytes},
                                     {"weight_bytes", manifest.weight_bytes},
                                     {"library_bytes", cost.library_bytes}}));
  }
  fmt::print("{}: one run on an emulated {} (QEMU's {})\n", printable(arguments.model.path),
             manifest.target, firmware.board()->machine);
  print_table(
      "<><",
      {{"instructions", grouped(cost.instructions), "which are not cycles"},
       {"arena", grouped(manifest.arena_bytes), "bytes"},
       {"stack", grouped(cost.stack_bytes), "bytes"},
       {"static RAM", grouped(cost.static_ram_bytes), "bytes"},
       {"flash", grouped(cost.flash_bytes),
        fmt::format("bytes, of which {} are weights", grouped(manifest.weight_bytes))},
       {"libraries", grouped(cost.library_bytes), "bytes more, from libgcc and the C library"}});
}

}  // namespace ferrule::cli
