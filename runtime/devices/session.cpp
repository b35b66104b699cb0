#include "runtime/devices/session.hpp"

#include "runtime/core/tensor.hpp"
#include "runtime/devices/queue.hpp"

namespace ferrule::runtime::devices {

Session::Session(Gpu& gpu, Resources& resources) : gpu_(gpu), resources_(resources) {
  resources_.pool.add_user();
}

Session::~Session() { resources_.pool.remove_user(); }

std::unique_ptr<GpuQueue> Session::make_queue(bool repeats) {
  return std::make_unique<Queue>(*this, repeats);
}

const LoadedProgram& Session::program(formats::Bytes bytes) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = programs_.find(bytes.data()); found != programs_.end())
    return found->second;

  LoadedProgram loaded{formats::read_device_program(bytes)};
  const formats::DeviceProgram& source = loaded.source;
  if (source.device_type != gpu_.device().device_type || !source.text.ends_with('\0'))
    refuse("its device code is not for ", device_text(gpu_.device()));
  loaded.module = resources_.device->load(source);
  if (!source.constants.empty())
    loaded.constants = gpu_.upload_lasting(source.constants.data(), source.constants.size());
  return programs_.emplace(bytes.data(), std::move(loaded)).first->second;
}

}  // namespace ferrule::runtime::devices
