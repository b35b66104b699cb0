#include "tools/ferrule/firmware/firmware.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "runtime/formats/files.hpp"
#include "runtime/formats/message.hpp"
#include "tools/ferrule/npy.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

/// More than the harness and the libraries take of a board's memory.
constexpr uint64_t kHarnessBytes = 256 << 10;
/// Past this, a program on the host cannot address its static memory.
constexpr uint64_t kHostBytes = uint64_t{2} << 30;

/// call.c. It does not compile if the header gives other sizes than the manifest does.
std::string write_call(const Manifest& manifest, const MemoryImage& image) {
  std::string prefix = manifest.name;
  for (char& letter : prefix) letter = static_cast<char>(std::toupper(letter));
  std::vector<std::string> conditions;
  std::vector<std::string> arguments;
  for (const MemoryImage::Buffer& buffer : image.buffers()) {
    const size_t index = arguments.size();
    const size_t inputs = manifest.inputs.size();
    const std::string name = index < inputs                       ? text("INPUT", index)
                             : index + 1 < image.buffers().size() ? text("OUTPUT", index - inputs)
                                                                  : "ARENA";
    conditions.push_back(fmt::format("{}_{}_BYTES == {}", prefix, name, buffer.bytes));
    arguments.push_back(fmt::format("(void*)(harness_memory + {})", buffer.offset));
  }
  return fmt::format(R"(#include "harness.h"
_Static_assert({}, "the header and the manifest are not of one model");
__attribute__((aligned({}))) unsigned char harness_memory[{}];
const size_t harness_memory_bytes = sizeof harness_memory;
int harness_call(void) {{ return {}_run({}); }}
)",
                     fmt::join(conditions, " && "), MemoryImage::kAlignment, image.bytes(),
                     manifest.name, fmt::join(arguments, ", "));
}

/// Long enough for an emulator to spend a thousand instructions on each operation and each byte.
uint64_t seconds_allowed(const Manifest& manifest) {
  constexpr double kLeast = 5;
  constexpr double kMost = 24 * 60 * 60;
  constexpr double kWorkPerSecond = 1e5;
  double work = 0;
  for (const Manifest::Tensor& tensor : manifest.tensors)
    work += static_cast<double>(tensor.type.bytes());
  for (const Manifest::Step& step : manifest.steps) {
    for (const Manifest::Layer& layer : step.layers) work += static_cast<double>(layer.operations);
  }
  return static_cast<uint64_t>(std::min(kLeast + work / kWorkPerSecond, kMost));
}

DLDataType users_dtype(const Manifest::Port& port) {
  const DLDataType dtype = port.type.dtype;
  return formats::same_dtype(dtype, formats::kDlpackBool) ? formats::kDlpackBool : dtype;
}

std::vector<TensorInfo> signature_of(const std::vector<Manifest::Port>& ports) {
  std::vector<TensorInfo> signature;
  for (const Manifest::Port& port : ports) {
    signature.push_back({.name = port.name,
                         .dtype = users_dtype(port),
                         .shape = port.type.shape,
                         .dim_names = std::vector<std::string>(port.type.shape.size())});
  }
  return signature;
}

}  // namespace

Firmware::Firmware(const fs::path& manifest)
    : manifest_(read_manifest(manifest)),
      board_(find_board(manifest_.target)),
      image_(manifest_),
      toolchain_(std::make_unique<Toolchain>(board_)) {
  const auto beside = [&](const char* extension) {
    const fs::path path = manifest.parent_path() / (manifest_.name + extension);
    if (!exists(path)) refuse(manifest.string(), " needs ", path.string(), ", which is missing");
    return absolute(path).string();
  };
  // The weights alone may rule the model out, before the time is spent to compile them.
  require_room(manifest_.weight_bytes);
  write_file(toolchain_->folder() / "call.c", write_call(manifest_, image_));
  toolchain_->compile({"-c", "call.c", "-include", beside(".h")});
  toolchain_->compile({"-c", beside(".c"), "-o", "model.o"});
  if (board_) {
    const Toolchain::Size size = toolchain_->size_of("model.o");
    require_room(size.flash_bytes + size.ram_bytes);
  }
}

void Firmware::require_room(uint64_t program_bytes) const {
  const uint64_t room = (board_ ? board_->memory_bytes : kHostBytes) - kHarnessBytes;
  if (program_bytes + image_.bytes() <= room) return;
  throw Error(fmt::format(
      "the model needs {} for its code and weights and {} for its arena, inputs and outputs, but "
      "{} has room for {} in all",
      format_bytes(program_bytes), format_bytes(image_.bytes()),
      board_ ? fmt::format("the emulated board, {},", board_->machine) : "a program on the host",
      format_bytes(room)));
}

std::vector<TensorInfo> Firmware::inputs() const { return signature_of(manifest_.inputs); }

std::vector<TensorInfo> Firmware::outputs() const { return signature_of(manifest_.outputs); }

Firmware::Run Firmware::execute(const Views& inputs, const Command& harness_flags) const {
  const fs::path& folder = toolchain_->folder();
  const std::vector<std::byte> before = image_.fill(inputs);
  write_file(folder / "memory.bin", before);
  write_file(folder / "report.bin", "");
  toolchain_->link({"call.o", "model.o"}, harness_flags);
  toolchain_->execute(seconds_allowed(manifest_));

  const MappedFile report(folder / "report.bin");
  const MappedFile after(folder / "memory.bin");
  Run run{.memory = {after.bytes().begin(), after.bytes().end()}};
  if (report.bytes().size() != sizeof run.report) refuse("the firmware exited before it returned");
  std::memcpy(&run.report, report.bytes().data(), sizeof run.report);
  image_.check(before, run.memory);

  const int32_t status = run.report.status;
  if (status == 0) return run;
  if (status > 0 && std::cmp_less_equal(status, manifest_.errors.size()))
    throw Error(printable(manifest_.errors[status - 1]));
  refuse(manifest_.name, "_run returned ", status, ", which its manifest does not explain");
}

std::vector<Tensor> Firmware::run(const Views& inputs) const {
  const Run run = execute(inputs);
  std::vector<Tensor> results;
  for (const Manifest::Port& port : manifest_.outputs) {
    const std::span<const std::byte> data = image_.output(results.size(), run.memory);
    results.push_back(to_tensor({.dtype = users_dtype(port),
                                 .shape = port.type.shape,
                                 .data = {data.begin(), data.end()}}));
  }
  return results;
}

uint64_t Firmware::instructions_of(const HarnessReport& report) const {
  const int64_t period = board_->instructions_per_tick;
  if (std::abs(report.calibration_ticks * period - kCalibrationInstructions) > period) {
    refuse("this QEMU cannot count instructions: the counter of ", board_->machine, " ticked ",
           report.calibration_ticks, " times in a loop that should take ",
           kCalibrationInstructions / period);
  }
  return uint64_t{report.ticks} * period;
}

Firmware::Cost Firmware::measure(const Views& inputs) const {
  const HarnessReport report = execute(inputs).report;
  toolchain_->compile({"-r", "-nostdlib", "model.o", "-lc", "-lgcc", "-o", "whole.o"});
  const Toolchain::Size alone = toolchain_->size_of("model.o");
  return {.instructions = instructions_of(report),
          .flash_bytes = alone.flash_bytes,
          .library_bytes = toolchain_->size_of("whole.o").flash_bytes - alone.flash_bytes,
          .static_ram_bytes = alone.ram_bytes,
          .stack_bytes = report.stack_bytes};
}

std::map<std::string, uint64_t> Firmware::profile(const Views& inputs) const {
  const HarnessReport report = execute(inputs, {"-DHARNESS_PROFILE"}).report;
  const std::span samples(report.samples, std::min<size_t>(report.sample_count, kMaxSamples));
  const std::map<uint64_t, std::string> functions = toolchain_->functions();
  std::map<std::string, uint64_t> counts;
  for (const uint32_t address : samples) {
    const auto next = functions.upper_bound(address);
    if (next != functions.begin()) ++counts[std::prev(next)->second];
  }
  const uint64_t instructions = instructions_of(report);
  for (auto& [name, count] : counts) count = count * instructions / samples.size();
  return counts;
}

std::function<void()> Firmware::load(const Views& inputs) const {
  const Run run = execute(inputs);
  toolchain_->compile({"-shared", "-Wl,-Bsymbolic", "call.o", "model.o", "-o", "model.so"});
  void* const handle = dlopen((toolchain_->folder() / "model.so").c_str(), RTLD_NOW);
  if (!handle) refuse("cannot load the firmware: ", dlerror());
  const std::shared_ptr<void> library(handle, dlclose);
  std::ranges::copy(run.memory, static_cast<std::byte*>(dlsym(handle, "harness_memory")));
  const auto call = reinterpret_cast<decltype(&harness_call)>(dlsym(handle, "harness_call"));
  return [library, call] { call(); };
}

}  // namespace ferrule::cli
