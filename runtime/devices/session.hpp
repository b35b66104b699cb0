// One loaded model's device programs. Each is loaded when its kernel first launches it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/core/gpu.hpp"
#include "runtime/devices/resources.hpp"

namespace ferrule::runtime::devices {

struct LoadedProgram {
  formats::DeviceProgram source;
  Module module;
  Handle constants;  ///< Null if it has none.
};

/// Any thread may use it.
class Session final : public GpuSession {
 public:
  Session(Gpu& gpu, Resources& resources);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override;

  std::unique_ptr<GpuQueue> make_queue(bool repeats) override;

  /// The bytes are in the model's library, so their address tells one program from another.
  const LoadedProgram& program(formats::Bytes bytes);

  Gpu& gpu() const { return gpu_; }
  Resources& resources() const { return resources_; }

 private:
  Gpu& gpu_;
  Resources& resources_;
  std::mutex mutex_;
  std::map<const std::byte*, LoadedProgram> programs_;
};

}  // namespace ferrule::runtime::devices
