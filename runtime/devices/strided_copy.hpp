// The runtime's one kernel of its own, which copies between tensors on a device with any strides.
#pragma once

#include <dlpack/dlpack.h>

#include <mutex>
#include <optional>

#include "runtime/devices/device.hpp"

namespace ferrule::runtime::devices {

/// Any thread may use it. It loads its program at the first copy.
class StridedCopy {
 public:
  StridedCopy(Device& device, DLDeviceType type) : device_(device), type_(type) {}

  /// The two are on the device, have one type and shape, and are not empty. It writes nothing
  /// between the target's elements.
  void queue(void* stream, const DLTensor& from, const DLTensor& to);

 private:
  void* function();

  Device& device_;
  DLDeviceType type_;
  std::mutex mutex_;
  std::optional<Module> module_;
};

}  // namespace ferrule::runtime::devices
