#include "tests/firmware/c_harness.hpp"

#include <fmt/format.h>

#include "driver/firmware.hpp"
#include "runtime/formats/binary.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

std::string build_and_run(const std::string& target, Where where) {
  const std::string sources =
      "-std=c99 -pedantic -Wall -Wextra -Wshadow -Werror model.c -include call.h "
      "'" FERRULE_SOURCE_DIR "/tests/firmware/c_runner.c' -o program";
  if (where == Where::Host)
    return "cc -fsanitize=address,undefined -fno-sanitize-recover=all " + sources +
           " && ASAN_OPTIONS=detect_leaks=0 ./program";
  const bool is_m55 = target == "cortex-m55";
  return fmt::format(
      "arm-none-eabi-gcc -O3 -mcpu={} -mfloat-abi=hard --specs=rdimon.specs -DPOOL={} {} "
      "'-T{root}/examples/firmware/board.ld' '{root}/examples/crt/board.c' && "
      "timeout 60 qemu-system-arm -M {machine} -display none -semihosting -kernel program",
      is_m55 ? "cortex-m55" : "cortex-m4", is_m55 ? "0x60000000" : "0x21000000", sources,
      fmt::arg("root", FERRULE_SOURCE_DIR),
      fmt::arg("machine", is_m55 ? "mps3-an547" : "mps2-an386"));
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
