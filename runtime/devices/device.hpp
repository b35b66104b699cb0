// One GPU's driver, as thinly as CUDA and OpenCL can both be put. A stream is a CUstream or an
// in-order cl_command_queue. Any thread may use a device, and a failure is an Error with advice.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/devices/driver_library.hpp"
#include "runtime/formats/device_program.hpp"

namespace ferrule::runtime::devices {

/// A driver would crash on such a number, as on a stream's id in place of its handle.
inline bool is_too_small_for_handle(const void* stream) {
  constexpr uintptr_t kPageBytes = 4096;
  return reinterpret_cast<uintptr_t>(stream) < kPageBytes;
}

/// A place in device memory.
struct Address {
  void* buffer = nullptr;  ///< A device address or a cl_mem.
  uint64_t offset = 0;

  bool operator==(const Address& other) const = default;
};

/// A grid to run, with its parameters in the order that DeviceProgram::Entry gives.
struct Launch {
  void* function = nullptr;
  uint64_t blocks = 1;
  uint32_t threads = 1;
  std::vector<Address> buffers;
  std::vector<uint64_t> words;    ///< The sizes, and then any constants and complaint's memory.
  uint32_t complaint_number = 0;  ///< Zero if the program has no complaints.

  bool operator==(const Launch& other) const = default;
};

/// A program on the device, with a function for each entry.
struct Module {
  Handle program;
  std::vector<Handle> functions;
};

/// The point in a stream's work at which it was last recorded. It must have been.
class Event {
 public:
  virtual ~Event() = default;

  /// It also sends the stream's work to the device.
  virtual void record(void* stream) = 0;
  virtual bool has_passed() const = 0;
  virtual void wait() const = 0;
  /// What the stream is given from now on comes after it.
  virtual void hold_back(void* stream) const = 0;
};

/// Launches that go to the device together, to run one after another.
class LaunchGraph {
 public:
  virtual ~LaunchGraph() = default;

  /// The new launch has the same function. What is queued already stays as it was.
  virtual void replace(size_t position, const Launch& launch) = 0;
  virtual void launch(void* stream) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual void* context() const = 0;
  /// Refuses unless it can run code for a CUDA architecture.
  virtual void require(int architecture) const = 0;

  /// Null if there is no room. Letting go of it is safe while work that uses it is queued.
  virtual Handle allocate(uint64_t bytes) = 0;
  /// Such as "cuda:0 (NVIDIA H100) has 12 of its 80 bytes free".
  virtual std::string memory_text() const = 0;
  /// Null if `bytes` from there on are the device's to use, and otherwise what is wrong.
  virtual const char* check_memory(Address address, uint64_t bytes) const = 0;

  virtual void* default_stream() const = 0;
  virtual Handle make_stream() = 0;
  /// Refuses a stream that is not one of this device's.
  virtual void check_stream(void* stream) const = 0;
  /// Puts what a stream from make_stream() is given next behind what the default one has.
  virtual void follow_default_stream(void* stream) = 0;
  /// The same for two handles only if they stand for the same stream.
  virtual const void* identify(void* stream) const = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual void wait(void* stream) = 0;

  // Each copies at least one byte. The first two return when the copy is done.
  virtual void upload(void* stream, const void* from, Address to, uint64_t bytes) = 0;
  virtual void download(void* stream, Address from, void* to, uint64_t bytes) = 0;
  virtual void copy(void* stream, Address from, Address to, uint64_t bytes) = 0;

  /// Host memory that the device reads by itself. Null if there is none to be had.
  virtual Handle allocate_pinned(uint64_t bytes) = 0;
  /// An upload from such memory, which must stay as it is until the stream has been waited for.
  virtual void start_upload(void* stream, const void* from, Address to, uint64_t bytes) = 0;

  virtual Module load(const formats::DeviceProgram& program) = 0;
  virtual void launch(void* stream, const Launch& launch) = 0;
  /// Launches on a stream from make_stream(), waits, and gives the nanoseconds on the device.
  virtual int64_t time(void* stream, const Launch& launch) = 0;

  virtual bool has_graphs() const = 0;
  /// Null if it has none.
  virtual std::unique_ptr<LaunchGraph> make_graph(std::span<const Launch> launches) = 0;
};

std::unique_ptr<Device> open_cuda(int ordinal);

/// The id of the device that is used where none is chosen.
int default_opencl_id();
/// The number of ids that stand for the machine's devices.
int opencl_device_count();
std::unique_ptr<Device> open_opencl(int id);
/// It shares the caller's cl_context, and one of its cl_device_ids.
std::unique_ptr<Device> adopt_opencl(int id, void* context, void* device);

}  // namespace ferrule::runtime::devices
