#include "tests/firmware/c_harness.hpp"

#include <fmt/format.h>

#include "driver/firmware.hpp"
#include "runtime/formats/binary.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

std::string build_and_run(const std::string& target, Where where) {
  constexpr std::string_view kFlags = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Werror";
  constexpr std::string_view kRunner =
      "-include call.h '" FERRULE_SOURCE_DIR "/tests/firmware/c_runner.c' -o program";
  if (where == Where::Host) {
    return fmt::format(
        "cc -fsanitize=address,undefined -fno-sanitize-recover=all {} model.c {} && "
        "ASAN_OPTIONS=detect_leaks=0 ./program",
        kFlags, kRunner);
  }
  // The weights and the heap may outgrow the example's memories, so they share the board's largest.
  constexpr uint32_t kWeightBytes = 6 << 20;
  const bool is_m55 = target == "cortex-m55";
  const uint32_t memory = is_m55 ? 0x60000000 : 0x21000000;
  const std::string gcc = fmt::format("arm-none-eabi-gcc -O3 -mcpu={} -mfloat-abi=hard {}",
                                      is_m55 ? "cortex-m55" : "cortex-m4", kFlags);
  return fmt::format(
      "{0} -c model.c && arm-none-eabi-objcopy --rename-section .rodata=.weights model.o && "
      "{0} model.o {1} --specs=rdimon.specs -Wl,--section-start=.weights={2:#x} -DPOOL={3:#x} "
      "'-T{4}/examples/firmware/board.ld' '{4}/examples/crt/board.c' && "
      "timeout 60 qemu-system-arm -M {5} -display none -semihosting -kernel program",
      gcc, kRunner, memory, memory + kWeightBytes, FERRULE_SOURCE_DIR,
      is_m55 ? "mps3-an547" : "mps2-an386");
}

}  // namespace

CompiledModel compile_c(const Graph& graph, const std::string& target, uint64_t ram_limit) {
  return compile_firmware(
      graph, {.target = target, .format = Format::C, .name = "model", .ram_limit = ram_limit});
}

uint64_t least_ram(const Graph& graph, const std::string& target) {
  const std::string message = test::error_of([&] { compile_c(graph, target, 1); });
  if (!message.starts_with("no plan fits")) fail("a limit of one byte gives: {}", message);
  return std::stoull(message.substr(message.rfind(' ')));
}

void run_in(const std::filesystem::path& folder, const std::string& command) {
  const std::string line = fmt::format("cd '{}' && ({}) > log 2>&1", folder.string(), command);
  const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
  if (status != 0) fail("status {}: {:.2000}", WEXITSTATUS(status), test::contents(folder / "log"));
}

std::vector<Array> run_c(const CompiledModel& model, const Case& example, Where where) {
  const test::TemporaryFolder folder;
  model.save(folder.path());
  std::vector<Array> outputs;
  for (const Graph::Output& output : example.graph.outputs()) {
    const TensorType& type = example.graph[output.node].type;
    outputs.emplace_back(type.dtype, extents_of(type.shape));
  }
  std::string buffers;
  std::string arguments = "at[0]";
  int count = 0;
  for (const Array& array : joined(example.inputs, outputs)) {
    buffers += fmt::format("{{{}, {}}}, ", array.bytes().size(), size_of(array.dtype()));
    arguments += fmt::format(", at[{}]", ++count);
  }
  write_file(folder / "call.h",
             fmt::format("#include \"model.h\"\n#define BUFFERS {}{{MODEL_ARENA_BYTES, 16}}\n"
                         "#define INPUTS {}\n#define RUN model_run({})\n",
                         buffers, example.inputs.size(), arguments));
  std::string inputs;
  for (const Array& input : example.inputs) inputs += text_of(input.bytes());
  write_file(folder / "inputs.bin", inputs);

  run_in(folder.path(), build_and_run(model.summary.target, where));
  const MappedFile results(folder / "outputs.bin");
  formats::Reader reader(results.bytes());
  for (const Array& output : outputs)
    std::ranges::copy(reader.take(output.bytes().size()), output.bytes().begin());
  return outputs;
}

std::optional<std::string> find_fault_in_c(const Case& example, const std::string& target,
                                           Where where, bool takes_least_ram) {
  try {
    const uint64_t limit = takes_least_ram ? least_ram(example.graph, target) : 0;
    const CompiledModel model = compile_c(example.graph, target, limit);
    if (takes_least_ram && model.summary.arena_bytes != limit)
      fail("the arena has {} bytes, but the least is {}", model.summary.arena_bytes, limit);
    check_outputs(example.graph, run_c(model, example, where),
                  expected_outputs(example.graph, example.inputs));
  } catch (const std::exception& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace ferrule::harness
