// A model's C, built with a harness into a program that runs on an emulated board or on the host.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"
#include "tools/ferrule/firmware/harness/harness.h"
#include "tools/ferrule/firmware/manifest.hpp"
#include "tools/ferrule/firmware/memory_image.hpp"
#include "tools/ferrule/firmware/toolchain.hpp"

namespace ferrule::cli {

/// Not for several threads at once.
class Firmware {
 public:
  using Views = std::map<std::string, DLTensor>;

  /// What a model takes of a microcontroller, besides its arena.
  struct Cost {
    uint64_t instructions = 0;   ///< To within Board::instructions_per_tick.
    uint64_t flash_bytes = 0;    ///< Of N.o, with the weights.
    uint64_t library_bytes = 0;  ///< More flash, for what N.o calls in libgcc and the C library.
    uint64_t static_ram_bytes = 0;
    uint64_t stack_bytes = 0;
  };

  /// Builds the sources that lie beside a manifest.
  explicit Firmware(const std::filesystem::path& manifest);

  const Manifest& manifest() const { return manifest_; }
  /// Null if it runs on the host.
  const Board* board() const { return board_; }

  // As a Model has them.
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;
  static int threads() { return 1; }
  std::vector<Tensor> run(const Views& inputs) const;

  /// For a board.
  Cost measure(const Views& inputs) const;

  /// For a board: the instructions of one run in each function, estimated by sampling.
  std::map<std::string, uint64_t> profile(const Views& inputs) const;

  /// For the host. Once a run has passed its checks, gives a call that repeats it in this process.
  std::function<void()> load(const Views& inputs) const;

 private:
  struct Run {
    HarnessReport report;
    std::vector<std::byte> memory;
  };

  void require_room(uint64_t program_bytes) const;
  Run execute(const Views& inputs, const Command& harness_flags = {}) const;
  uint64_t instructions_of(const HarnessReport& report) const;

  Manifest manifest_;
  const Board* board_;
  MemoryImage image_;
  std::unique_ptr<Toolchain> toolchain_;
};

}  // namespace ferrule::cli
