// A GPU kernel's device code, as its packed function carries it, and how that function starts it.
//
// The packed function runs on the host. It checks its arguments, takes scratch memory on the device
// from the workspace hook, works out its grids from the free sizes, and queues each by calling the
// function that is registered as kLaunchFunction. It never waits for the device.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/formats/binary.hpp"

namespace ferrule::formats {

/// Its packed arguments are:
///
///   a pointer to a program's bytes, which last as long as their library, and their number;
///   the position of an entry, and a number of blocks, which is at least 1;
///   for each of the entry's buffers, a pointer and an offset in bytes, as a DLTensor has them;
///   an integer for each of its sizes.
constexpr const char* kLaunchFunction = "ferrule.launch";

/// What a GPU kernel demands of the address of each tensor, its offset included.
constexpr int kDeviceAlignment = 16;

/// Its views point into the bytes that it was read from.
struct DeviceProgram {
  /// A function that a grid of one dimension runs. Its parameters are, in order:
  ///
  ///   each buffer: in CUDA its address, and in OpenCL its cl_mem and then an int64 offset;
  ///   each size, as an int64;
  ///   if the program has constants, the device's copy of them, with no offset;
  ///   if it has complaints, a uint32 in device memory, with no offset, and a uint32 number.
  ///
  /// A thread with complaint k replaces a zero in that memory by the number plus k, and carries on
  /// within bounds. So the number must be positive, and the results then mean nothing.
  struct Entry {
    std::string_view name;
    uint32_t threads = 1;  ///< In each block.
    uint32_t buffers = 0;
    uint32_t sizes = 0;
  };

  /// A cubin.
  struct Image {
    uint32_t architecture = 0;  ///< Such as 90, for sm_90.
    Bytes code;
  };

  int32_t device_type = kDLOpenCL;
  /// OpenCL C 1.2, or PTX for the first image's architecture. It ends in a NUL.
  std::string_view text;
  std::vector<Image> images;  ///< By rising architecture.
  Bytes constants;
  std::vector<std::string_view> complaints;
  std::vector<Entry> entries;
};

/// Images start at multiples of 16 bytes, and so should the result once it is in a library.
std::vector<std::byte> write_device_program(const DeviceProgram& program);
DeviceProgram read_device_program(Bytes bytes);

}  // namespace ferrule::formats
