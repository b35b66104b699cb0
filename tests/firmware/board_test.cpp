// Seeded random graphs, compiled to objects or to C, run by the C runtime on an emulated Cortex-M4
// board or AArch64 core, and compared with the evaluator.
#include <fmt/format.h>

#include <algorithm>

#include "driver/pipeline.hpp"
#include "graph/print.hpp"
#include "runtime/formats/graph.hpp"
#include "runtime/formats/params.hpp"
#include "tests/firmware/c_harness.hpp"
#include "tests/firmware/int8_networks.hpp"
#include "tests/harness/seeded.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

struct Machine {
  const char* target;
  const char* link_and_run;
};

constexpr Machine kBoard{
    "cortex-m4",
    "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard --specs=rdimon.specs "
    "-Wl,--section-start=.vectors=0,--fatal-warnings '" BOARD_RUNNER
    "' kernels.o -lm -o firmware.elf && "
    "qemu-system-arm -M mps2-an386 -display none -semihosting -kernel firmware.elf"};

constexpr Machine kAArch64{
    "aarch64", "aarch64-linux-gnu-gcc -Wl,--fatal-warnings kernels.o '-L" AARCH64_BUILD
               "/lib' "
               "-lobject_runner -lferrule_crt -o program && " AARCH64_EMULATOR " program"};

void write_inputs(const test::TemporaryFolder& folder, const Case& example,
                  const formats::Graph& graph) {
  std::vector<formats::Param> inputs;
  for (const Array& input : example.inputs) {
    inputs.push_back({graph.nodes[graph.arg_nodes[inputs.size()]].name,
                      {to_dlpack(input.dtype()), input.shape()},
                      input.bytes()});
  }
  write_file(folder / "inputs.bin", write_params(inputs));
}

/// `folder` has the model's graph.json and params.bin.
void check_folder(const test::TemporaryFolder& folder, const CompiledModel& model,
                  const Case& example, const std::string& link_and_run) {
  SCOPED_TRACE(to_string(example.graph));
  write_inputs(folder, example, formats::read_graph(model.graph_json));

  const std::vector<Expected> expected = expected_outputs(example.graph, example.inputs);
  std::vector<Array> outputs;
  std::string types;
  for (const Expected& output : expected) {
    const Array& array = outputs.emplace_back(output.value.dtype(), output.value.shape());
    const DLDataType dtype = to_dlpack(array.dtype());
    types += fmt::format("{} {} {} {}\n", dtype.code, dtype.bits, array.shape().size(),
                         fmt::join(array.shape(), " "));
  }
  write_file(folder / "outputs.txt", types);

  ASSERT_EQ(test::error_of([&] { run_in(folder.path(), link_and_run); }), "no error");
  const MappedFile results(folder / "outputs.bin");
  formats::Reader reader(results.bytes());
  for (const Array& output : outputs)
    std::ranges::copy(reader.take(output.bytes().size()), output.bytes().begin());
  EXPECT_EQ(test::error_of([&] { check_outputs(example.graph, outputs, expected); }), "no error");
}

void check(const Machine& machine, const Case& example, bool links_params) {
  const test::TemporaryFolder folder;
  const CompiledModel model =
      compile_graph(example.graph, find_target(machine.target, true),
                    {.format = Format::Object, .link_params = links_params});
  model.save(folder.path());
  check_folder(folder, model, example, machine.link_and_run);
}

class Operations : public testing::TestWithParam<int> {};
class Networks : public testing::TestWithParam<int> {};
class Objects : public testing::TestWithParam<int> {};

TEST_P(Operations, MatchTheEvaluator) {
  check(kBoard, random_operations(GetParam()), GetParam() % 2 == 0);
}
TEST_P(Networks, MatchTheEvaluator) {
  check(kBoard, random_network(GetParam()), GetParam() % 2 == 0);
}
TEST_P(Objects, MatchTheEvaluator) {
  check(kAArch64, random_network(GetParam()), GetParam() % 2 == 0);
}

class KernelsInC : public testing::TestWithParam<int> {};

TEST_P(KernelsInC, RunUnderTheRuntime) {
  const int seed = GetParam();
  const Case example = seed % 2 == 0 ? random_int8_network(seed) : random_operations(seed);
  const CompiledModel model =
      compile_c(example.graph, "cortex-m4", least_ram(example.graph, "cortex-m4"));
  const test::TemporaryFolder folder;
  model.save(folder.path());
  std::filesystem::rename(folder / "model.graph.json", folder / "graph.json");
  write_file(folder / "params.bin", formats::write_params({}));
  check_folder(
      folder, model, example,
      fmt::format(
          "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -std=c99 -pedantic -Wall -Wextra "
          "-Werror -O2 -DFERRULE_WITH_CRT {} -c model.c -o kernels.o && {}",
          CRT_INCLUDES, kBoard.link_and_run));
}

INSTANTIATE_TEST_SUITE_P(Board, Operations, testing::ValuesIn(seeds(16)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Board, Networks, testing::ValuesIn(seeds(4)), kBySeed);
INSTANTIATE_TEST_SUITE_P(Board, KernelsInC, testing::ValuesIn(seeds(2)), kBySeed);
INSTANTIATE_TEST_SUITE_P(AArch64, Objects, testing::ValuesIn(seeds(2)), kBySeed);

}  // namespace
}  // namespace ferrule::harness
