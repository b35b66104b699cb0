// What the executors ask of a GPU. libferrule_gpu.so implements it, from runtime/devices, and is
// opened by the first model that needs one.
//
// A tensor on a GPU has a device address or a cl_mem in `data`, and may have a `byte_offset`.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>

#include "runtime/core/packed.hpp"

namespace ferrule::runtime {

/// As a device's id, it stands for the default one of its type.
constexpr int kDefaultGpu = -1;

/// It points to what a tensor has in `data`. Work that uses it may still be queued when it is let
/// go of, and any thread may do that.
using GpuMemory = std::shared_ptr<void>;

/// A kernel has found fault with its data, some time after it was queued.
struct GpuComplaint : std::runtime_error {
  GpuComplaint(const std::string& message, uint64_t site) : runtime_error(message), site(site) {}

  uint64_t site;  ///< What GpuQueue::site was then.
};

/// The work of one run at a time, in order. It goes to the stream that the calling thread has set,
/// or else to one of the queue's own. Either way it follows the work of the queue's earlier runs.
class GpuQueue {
 public:
  enum class Pace : uint8_t {
    Ahead,    ///< On a caller's stream, the run may end before its work does.
    Waiting,  ///< The run ends when its work does.
    Timed,    ///< So does each launch.
  };

  virtual ~GpuQueue() = default;

  virtual void begin(Pace pace) = 0;
  /// Throws any GpuComplaint.
  virtual void finish() = 0;
  /// Ends a run that has failed, once the device is done with all that it was given.
  virtual void abandon() noexcept = 0;

  /// Uninitialised memory for this run's use, which may outlive the queue.
  virtual GpuMemory allocate(uint64_t bytes) = 0;
  /// The two have one type and shape, and any strides. One of them may be on the host, which is
  /// then done with it. A copy to the host throws any GpuComplaint, so it never gives nonsense.
  virtual void copy(const DLTensor& from, const DLTensor& to) = 0;

  // What kernels reach through their hooks.
  virtual void launch(std::span<const PackedValue> arguments) = 0;
  virtual void* take_scratch(uint64_t bytes) = 0;
  /// False if it is not taken.
  virtual bool release_scratch(void* block) noexcept = 0;

  uint64_t site = 0;       ///< The executor's name for the call that it is making.
  int64_t elapsed_ns = 0;  ///< Each timed launch adds what it took on the device.
};

/// One loaded model's device code. It must outlive its queues, and its library must outlive it.
class GpuSession {
 public:
  virtual ~GpuSession() = default;

  /// A queue whose runs all make the same launches replays them, where the device can.
  virtual std::unique_ptr<GpuQueue> make_queue(bool repeats) = 0;
};

/// A point in a stream's work.
class GpuEvent {
 public:
  virtual ~GpuEvent() = default;

  virtual bool has_passed() const noexcept = 0;
  /// Makes the thread's stream wait for it, or the thread itself if that has set none.
  virtual void await() const = 0;
};

/// It lasts as long as the process, and any thread may use it.
class Gpu {
 public:
  virtual DLDevice device() const = 0;
  /// Refuses unless the device can run code for a CUDA architecture, such as 80.
  virtual std::unique_ptr<GpuSession> open_session(int architecture) = 0;

  /// Memory that any stream may use. Letting go of it waits for the whole device.
  virtual GpuMemory allocate_lasting(uint64_t bytes) = 0;
  /// The same with a copy of compact host memory in it.
  virtual GpuMemory upload_lasting(const void* data, uint64_t bytes) = 0;

  /// Null if the thread's stream may use the tensor, whose memory is then kept from reuse until
  /// that is done with it. Otherwise what is wrong, such as "is not in the GPU's memory".
  virtual const char* admit(const DLTensor& tensor) = 0;

  // The calling thread's stream: a CUstream or a cl_command_queue, or null.
  virtual void* stream() const = 0;
  virtual void set_stream(void* stream) = 0;

  // Outside a run. These use the thread's stream, or else the default one, and then wait for it.
  virtual GpuMemory allocate(uint64_t bytes) = 0;
  virtual void copy(const DLTensor& from, const DLTensor& to) = 0;
  virtual std::unique_ptr<GpuEvent> record() = 0;

  virtual void* default_stream() const = 0;
  /// A CUcontext or a cl_context.
  virtual void* context() const = 0;

 protected:
  ~Gpu() = default;
};

/// What libferrule_gpu.so exports, under the name kGpuDriversSymbol.
struct GpuDrivers {
  const char* version;
  Gpu& (*open)(DLDevice device);
  /// Takes a cl_context and one of its cl_device_ids, and gives the pair an id of its own.
  Gpu& (*adopt_opencl)(void* context, void* device);
};

constexpr const char* kGpuDriversSymbol = "ferrule_gpu_drivers";

const GpuDrivers& gpu_drivers();

inline Gpu& open_gpu(DLDevice device) { return gpu_drivers().open(device); }

/// The GPU for a model that needs one of a type. `chosen` is the user's, or has the type 0.
Gpu& choose_gpu(int device_type, DLDevice chosen);

/// Begins a run, and abandons it unless it has been finished. With no queue it does nothing.
class GpuRun {
 public:
  GpuRun(GpuQueue* queue, GpuQueue::Pace pace) : queue_(queue) {
    if (queue_ != nullptr) queue_->begin(pace);
  }
  GpuRun(const GpuRun&) = delete;
  GpuRun& operator=(const GpuRun&) = delete;
  ~GpuRun() {
    if (queue_ != nullptr) queue_->abandon();
  }

  void finish() {
    if (queue_ != nullptr) queue_->finish();
    queue_ = nullptr;
  }

 private:
  GpuQueue* queue_;
};

}  // namespace ferrule::runtime
