#include "emit/bytecode/module.hpp"

#include <algorithm>

namespace ferrule::bytecode {
namespace {

/// Constants up to this size are compared by their contents.
constexpr size_t kSmallBytes = 256;

}  // namespace

int64_t Module::add_device(DLDeviceType device) {
  std::vector<formats::Executable::Device>& table = executable.devices;
  const auto is_same = [&](const auto& entry) { return entry.type == device && entry.id == 0; };
  const int64_t position = std::ranges::find_if(table, is_same) - table.begin();
  if (position == std::ssize(table)) table.push_back({device});
  if (device != kDLCPU) metadata.device_type = device;
  return position;
}

int64_t Module::add_constant(const Array& value, DLDeviceType device) {
  const std::span<const std::byte> bytes = value.bytes();
  const Key key =
      bytes.size() <= kSmallBytes
          ? Key{device, value.dtype(), value.shape(), nullptr, {bytes.begin(), bytes.end()}}
          : Key{device, value.dtype(), value.shape(), bytes.data(), {}};
  const auto [entry, is_new] = constants_.try_emplace(key, std::ssize(executable.constants));
  if (is_new) {
    executable.constants.push_back(
        {{to_dlpack(value.dtype()), value.shape()}, bytes, std::make_shared<Array>(value)});
    executable.constants.back().device = add_device(device);
    metadata.cost.constant_bytes += bytes.size();
    if (device != kDLCPU) metadata.device_constant_bytes += bytes.size();
  }
  return entry->second;
}

void Module::name_kernels(std::span<const Program::Kernel> kernels) {
  formats::Metadata::Cost& most = metadata.cost;
  for (const Program::Kernel& kernel : kernels) {
    executable.kernels.push_back({kernel.symbol});
    metadata.kernels.push_back(kernel.metadata());
    most.shared_workspace_bytes =
        std::max(most.shared_workspace_bytes, kernel.shared_workspace_bytes);
    most.thread_workspace_bytes =
        std::max(most.thread_workspace_bytes, kernel.thread_workspace_bytes);
  }
}

}  // namespace ferrule::bytecode
