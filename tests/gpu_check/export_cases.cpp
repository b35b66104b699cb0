// Writes the differential harness's cases for a machine that has no compiler.
//
// Usage: export_cases TARGET COUNT FOLDER. Up to COUNT graphs of each family go into the folders
// `random` and `float16` there. Each becomes an artifact, NAME.so, and a params file, NAME.params,
// whose tensors have names such as "0.input.1": the run, then "input", "expected" or "tolerance",
// and then the position.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "driver/pipeline.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/params.hpp"
#include "tests/gpu/examples.hpp"

namespace ferrule::harness {
namespace {

namespace fs = std::filesystem;

void write_runs(const fs::path& path, const std::vector<Case>& runs) {
  std::vector<Array> arrays;  // They own what the params point at.
  std::vector<formats::Param> params;
  for (size_t run = 0; run < runs.size(); ++run) {
    const auto add = [&](std::string_view role, size_t position, const Array& array) {
      params.push_back({fmt::format("{}.{}.{}", run, role, position),
                        {to_dlpack(array.dtype()), array.shape()},
                        arrays.emplace_back(array).bytes()});
    };
    const auto& [graph, inputs] = runs[run];
    for (size_t i = 0; i < inputs.size(); ++i) add("input", i, inputs[i]);
    const std::vector<Expected> expected = expected_outputs(graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      add("expected", i, expected[i].value);
      add("tolerance", i, expected[i].tolerance);
    }
  }
  write_file(path, formats::write_params(params));
}

/// A graph for which tensor cores make a difference is written both with and without them.
void write_case(const fs::path& stem, const Graph& graph, const std::vector<Case>& runs,
                Target target) {
  if (runs.empty()) return;
  const auto compile = [&] {
    return compile_graph(graph, target, {.placement = {{"*", "gpu"}}}).library;
  };
  const auto write = [&](const std::string& suffix, const std::vector<std::byte>& library) {
    write_file(stem.string() + suffix + ".so", library);
    write_runs(stem.string() + suffix + ".params", runs);
  };
  const std::vector<std::byte> plain = compile();
  write("", plain);
  const auto is_half = [&](NodeId id) { return graph[id].type.dtype == DType::F16; };
  if (std::ranges::none_of(identity_order(graph.size()), is_half)) return;
  target.gpu.value().has_tensor_cores = true;
  if (const std::vector<std::byte> other = compile(); other != plain) write("-tensor-cores", other);
}

void write_case(const fs::path& stem, const Case& example, const Target& target) {
  write_case(stem, example.graph, {example}, target);
}

/// Runs in which a check of sizes fails are left out.
void write_case(const fs::path& stem, const FreeCase& example, const Target& target) {
  std::vector<Case> runs;
  for (const std::vector<Array>& inputs : example.runs) {
    if (const std::optional<Case> run = specialise(example.graph, inputs))
      runs.push_back({run->graph, inputs});
  }
  write_case(stem, example.graph, runs, target);
}

/// For each network, there are two graphs with free sizes and four of any operations.
void write_random_graphs(const fs::path& folder, const char* name, int count) {
  for (int seed = 0; seed < count; ++seed) {
    const Target target = gpu_target(name, seed % 2 == 0 ? Gpu().processors : 1);
    const auto stem = [&](std::string_view family) {
      return folder / fmt::format("{}-{:03}", family, seed);
    };
    write_case(stem("operations"), random_operations(seed), target);
    if (seed * 2 < count) write_case(stem("free-sizes"), random_free_sizes(seed), target);
    if (seed * 4 < count) write_case(stem("network"), random_network(seed), target);
  }
}

Value widened(Value x) { return cast(x, DType::F32); }

Values product(const Values& factors) {
  return {cast(maximum(matmul(widened(factors[0]), widened(factors[1])), 0), DType::F16)};
}

Values product_with_transposes(const Values& factors) {
  return product({transpose(factors[0], {1, 0}), transpose(factors[1], {1, 0})});
}

Values convolution(const Values& operands) {
  const WindowAxis same{operands[0].extent(2), 3, 1, 1, 1};
  return {convolve(widened(operands[0]), widened(operands[1]), {same, same})};
}

void write_float16_products(const fs::path& folder, const char* name, int count) {
  struct Product {
    const char* name;
    std::vector<Shape> shapes;
    Body body = product;
    int processors = Gpu().processors;
  };
  const std::vector<Product> products{
      {"odd", {{33, 70}, {70, 45}}},
      {"small-tiles", {{128, 128}, {128, 128}}},
      {"large-tiles", {{256, 96}, {96, 256}}, product, 1},
      {"long-sums", {{32, 2048}, {2048, 40}}},
      {"batched", {{3, 100, 64}, {3, 64, 72}}},
      {"transposed", {{72, 136}, {88, 72}}, product_with_transposes},
      {"convolution", {{1, 32, 14, 14}, {48, 32, 3, 3}}, convolution},
  };
  for (const Product& each : products | std::views::take(count)) {
    write_case(folder / each.name, case_of(each.shapes, each.body, DType::F16),
               gpu_target(name, each.processors));
  }
  if (count <= std::ssize(products)) return;
  write_case(
      folder / "free-sizes",
      free_case_of({{kRows, kLength}, {kLength, 96}}, product, {{1, 64}, {77, 130}}, DType::F16),
      gpu_target(name));
}

}  // namespace
}  // namespace ferrule::harness

int main(int argc, char** argv) {
  try {
    if (argc != 4) ferrule::fail("usage: export_cases TARGET COUNT FOLDER");
    const std::filesystem::path folder = argv[3];
    for (const char* group : {"random", "float16"}) create_directories(folder / group);
    ferrule::harness::write_float16_products(folder / "float16", argv[1], std::stoi(argv[2]));
    ferrule::harness::write_random_graphs(folder / "random", argv[1], std::stoi(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
