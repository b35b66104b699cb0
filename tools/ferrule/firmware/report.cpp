#include "tools/ferrule/firmware/report.hpp"

#include <fmt/format.h>

#include <algorithm>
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

void print_heading(const TimingArguments& arguments, const Firmware& firmware) {
  fmt::print("{}: one run on an emulated {} (QEMU's {})\n", printable(arguments.model.path),
             firmware.manifest().target, firmware.board()->machine);
}

/// A function's figures are sums over the layers that share it.
struct Function {
  std::string name;
  std::vector<std::string> sources;
  size_t layers = 0;
  uint64_t operations = 0;
  uint64_t instructions = 0;
};

/// The layers' functions in the order of their first use, and then those that only the run shows.
std::vector<Function> list_functions(const Manifest& manifest,
                                     const std::map<std::string, uint64_t>& instructions) {
  std::vector<Function> functions;
  std::map<std::string, size_t> positions;
  const auto function_named = [&](const std::string& name) -> Function& {
    const auto [entry, is_new] = positions.try_emplace(name, functions.size());
    if (is_new) functions.push_back({name});
    return functions[entry->second];
  };
  for (const Manifest::Step& step : manifest.steps) {
    for (const Manifest::Layer& layer : step.layers) {
      Function& function = function_named(layer.function);
      function.sources.insert(function.sources.end(), layer.sources.begin(), layer.sources.end());
      ++function.layers;
      function.operations += layer.operations;
    }
  }
  for (const auto& [name, count] : instructions) function_named(name).instructions = count;
  return functions;
}

void print_functions(std::vector<Function> functions) {
  Function total{"total"};
  for (const Function& function : functions) {
    total.layers += function.layers;
    total.operations += function.operations;
    total.instructions += function.instructions;
  }
  functions.push_back(total);
  const auto ratio = [](uint64_t part, uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
  };
  std::vector<Row> rows{{"function", "layers", "instructions", "share", "per operation", "nodes"}};
  for (const auto& [name, sources, layers, operations, instructions] : functions) {
    rows.push_back({name, layers > 0 ? std::to_string(layers) : "-", grouped(instructions),
                    fmt::format("{:.1f}%", 100 * ratio(instructions, total.instructions)),
                    operations > 0 ? fmt::format("{:.2f}", ratio(instructions, operations)) : "-",
                    list_within(sources, kNameWidth)});
  }
  print_table("<>>>><", std::move(rows));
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
  print_heading(arguments, firmware);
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

void print_firmware_profile(const TimingArguments& arguments, const Firmware& firmware,
                            const std::map<std::string, uint64_t>& instructions) {
  std::vector<Function> functions = list_functions(firmware.manifest(), instructions);
  if (!arguments.json) {
    print_heading(arguments, firmware);
    print_functions(std::move(functions));
    return fmt::print("Instructions are not cycles. Each function's share is found by sampling.\n");
  }
  Json report{{"target", firmware.manifest().target},
              {"board", firmware.board()->machine},
              {"functions", Json::array()}};
  for (const Function& function : functions) {
    report["functions"].push_back({{"function", function.name},
                                   {"sources", function.sources},
                                   {"layers", function.layers},
                                   {"operations", function.operations},
                                   {"instructions", function.instructions}});
  }
  fmt::print("{}", to_text(report));
}

}  // namespace ferrule::cli
