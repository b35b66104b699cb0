// The memory in which firmware is tried: its inputs, outputs and arena, with guards around each.
//
// All but the inputs starts as junk, and no buffer is aligned further than N.h asks. So code that
// reads what it has not written, writes where it should not, or counts on more alignment, shows.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tools/ferrule/firmware/manifest.hpp"

namespace ferrule::cli {

class MemoryImage {
 public:
  /// That of the image's first byte.
  static constexpr uint64_t kAlignment = 64;

  struct Buffer {
    std::string label;  ///< Such as "input 'x'".
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  explicit MemoryImage(const Manifest& manifest);

  uint64_t bytes() const { return bytes_; }
  /// In the order of N_run's arguments.
  const std::vector<Buffer>& buffers() const { return buffers_; }

  /// The memory before a run. Refuses an input of the wrong type or shape.
  std::vector<std::byte> fill(const std::map<std::string, DLTensor>& inputs) const;

  /// Throws if a run has changed anything but the outputs and the arena.
  void check(std::span<const std::byte> before, std::span<const std::byte> after) const;

  std::span<const std::byte> output(size_t index, std::span<const std::byte> memory) const;

 private:
  void add(std::string label, uint64_t bytes, uint64_t alignment);

  std::vector<Manifest::Port> inputs_;
  std::vector<Buffer> buffers_;
  uint64_t bytes_ = 0;
};

}  // namespace ferrule::cli
