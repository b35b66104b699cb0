// What libferrule_gpu.so exports: a Gpu for each Device that the process has opened.
#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/core/gpu.hpp"
#include "runtime/core/tensor.hpp"
#include "runtime/devices/copier.hpp"
#include "runtime/devices/session.hpp"

namespace ferrule::runtime::devices {
namespace {

class OpenGpu final : public Gpu {
 public:
  OpenGpu(DLDevice name, std::unique_ptr<Device> device, size_t position)
      : name_(name), resources_(std::move(device), name.device_type), position_(position) {}

  DLDevice device() const override { return name_; }
  void* context() const override { return device_.context(); }
  void* default_stream() const override { return device_.default_stream(); }

  std::unique_ptr<GpuSession> open_session(int architecture) override {
    device_.require(architecture);
    return std::make_unique<Session>(*this, resources_);
  }

  GpuMemory allocate_lasting(uint64_t bytes) override { return pool_.allocate_lasting(bytes); }

  GpuMemory upload_lasting(const void* data, uint64_t bytes) override {
    Handle memory = pool_.allocate_lasting(bytes);
    if (bytes > 0) device_.upload(stream_in_use(), data, {memory.get()}, bytes);
    return memory;
  }

  const char* admit(const DLTensor& tensor) override {
    const auto [begin, end, buffer] = footprint(tensor);
    if (begin == end) return nullptr;
    // A CUDA address is its own offset, from null.
    const Address lowest{reinterpret_cast<void*>(buffer), begin};
    if (const char* problem = device_.check_memory(lowest, end - begin)) return problem;
    // With no stream, a call has finished with its tensors when it returns.
    if (stream() != nullptr) pool_.note_use(stream(), tensor.data);
    return nullptr;
  }

  void* stream() const override {
    return position_ < streams().size() ? streams()[position_] : nullptr;
  }

  void set_stream(void* stream) override {
    if (stream != nullptr && stream != default_stream()) device_.check_stream(stream);
    if (position_ >= streams().size()) streams().resize(position_ + 1);
    streams()[position_] = stream;
  }

  GpuMemory allocate(uint64_t bytes) override { return pool_.allocate(stream_in_use(), bytes); }

  void copy(const DLTensor& from, const DLTensor& to) override {
    Copier(resources_, 0).copy(stream_in_use(), from, to);
    if (stream() == nullptr) device_.wait(default_stream());
  }

  std::unique_ptr<GpuEvent> record() override {
    std::unique_ptr<Event> event = device_.make_event();
    event->record(stream_in_use());
    return std::make_unique<Recorded>(*this, std::move(event));
  }

 private:
  class Recorded final : public GpuEvent {
   public:
    Recorded(const Gpu& gpu, std::unique_ptr<Event> event) : gpu_(gpu), event_(std::move(event)) {}

    /// Nothing runs on a device that has failed, or in a forked process.
    bool has_passed() const noexcept override try {
      return event_->has_passed();
    } catch (const std::exception&) {
      return true;
    }
    void await() const override {
      if (gpu_.stream() == nullptr) return event_->wait();
      event_->hold_back(gpu_.stream());
    }

   private:
    const Gpu& gpu_;
    std::unique_ptr<Event> event_;
  };

  /// The calling thread's, by position.
  static std::vector<void*>& streams() {
    thread_local std::vector<void*> streams;
    return streams;
  }

  void* stream_in_use() const { return stream() != nullptr ? stream() : default_stream(); }

  DLDevice name_;
  Resources resources_;
  Device& device_ = *resources_.device;
  Pool& pool_ = resources_.pool;
  size_t position_;  ///< Among those that are open.
};

/// It is never destroyed, since tensors may be freed while the process exits.
class Registry {
 public:
  static Registry& instance() {
    refuse_if_forked();
    static Registry& registry = *new Registry;
    return registry;
  }

  Gpu& open(DLDevice name) {
    if (!is_gpu(name)) refuse(device_text(name), " is not a GPU that Ferrule can use");
    const std::scoped_lock lock(mutex_);
    const bool is_cuda = name.device_type == kDLCUDA;
    if (name.device_id == kDefaultGpu) name.device_id = is_cuda ? 0 : default_opencl_id();
    for (OpenGpu& gpu : gpus_) {
      if (same_device(gpu.device(), name)) return gpu;
    }
    return add(name, is_cuda ? open_cuda(name.device_id) : open_opencl(name.device_id));
  }

  /// The ids of shared contexts follow those of the machine's devices.
  Gpu& adopt(void* context, void* device) {
    const std::scoped_lock lock(mutex_);
    const auto known = std::ranges::find(adopted_, std::pair(context, device), &Adopted::first);
    if (known != adopted_.end()) return *known->second;
    const int id = opencl_device_count() + static_cast<int>(adopted_.size());
    adopted_.reserve(adopted_.size() + 1);
    Gpu& gpu = add({kDLOpenCL, id}, adopt_opencl(id, context, device));
    return *adopted_.emplace_back(std::pair(context, device), &gpu).second;
  }

 private:
  using Adopted = std::pair<std::pair<void*, void*>, Gpu*>;

  Gpu& add(DLDevice name, std::unique_ptr<Device> device) {
    return gpus_.emplace_back(name, std::move(device), gpus_.size());
  }

  std::mutex mutex_;
  std::deque<OpenGpu> gpus_;
  std::vector<Adopted> adopted_;
};

}  // namespace
}  // namespace ferrule::runtime::devices

using ferrule::runtime::Gpu;
using ferrule::runtime::devices::Registry;

extern "C" [[gnu::visibility("default")]] const ferrule::runtime::GpuDrivers ferrule_gpu_drivers{
    FERRULE_VERSION, [](DLDevice device) -> Gpu& { return Registry::instance().open(device); },
    [](void* context, void* device) -> Gpu& {
      return Registry::instance().adopt(context, device);
    }};
