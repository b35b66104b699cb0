// What all the users of one GPU share.
#pragma once

#include <memory>
#include <utility>

#include "runtime/devices/device.hpp"
#include "runtime/devices/pool.hpp"
#include "runtime/devices/strided_copy.hpp"

namespace ferrule::runtime::devices {

/// Any thread may use them.
struct Resources {
  Resources(std::unique_ptr<Device> opened, DLDeviceType type)
      : device(std::move(opened)), pool(*device), strided_copy(*device, type) {}

  std::unique_ptr<Device> device;
  Pool pool;
  StridedCopy strided_copy;
};

}  // namespace ferrule::runtime::devices
