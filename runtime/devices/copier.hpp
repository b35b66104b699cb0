// Copies of tensors with any strides, to, from and within a device.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "runtime/devices/resources.hpp"

namespace ferrule::runtime::devices {

/// For one thread at a time. Each stream that it is given must follow the work of the one before.
class Copier {
 public:
  /// Uploads that fit in `staging_bytes` go through pinned memory, and need not be waited for.
  Copier(Resources& resources, uint64_t staging_bytes)
      : resources_(resources), device_(*resources.device), staging_bytes_(staging_bytes) {}

  /// The two have one type and shape, and one at least is on the device. The host is then done
  /// with its own.
  void copy(void* stream, const DLTensor& from, const DLTensor& to);

  void upload(void* stream, const void* from, Address to, uint64_t bytes);

  /// Says that the stream has finished all that it was given.
  void note_idle() { staged_bytes_ = 0; }

 private:
  void copy_compact(void* stream, const DLTensor& from, const DLTensor& to, uint64_t bytes);

  Resources& resources_;
  Device& device_;
  uint64_t staging_bytes_;
  uint64_t staged_bytes_ = 0;  ///< At the front of the staging memory, which the device may need.
  Handle staging_;
};

}  // namespace ferrule::runtime::devices
