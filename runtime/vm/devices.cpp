#include "runtime/vm/devices.hpp"

#include <unordered_map>
#include <vector>

#include "runtime/formats/disassembly.hpp"
#include "runtime/vm/objects.hpp"

namespace ferrule::runtime::vm {
namespace {

using formats::Executable;

DLDevice bind_device(const Executable::Device& device, const Kernels& library, Program& program) {
  const bool is_host = device.type == kDLCPU || device.type == kDLExtDev;
  const formats::Metadata* metadata = library.metadata;
  if (!is_host && (metadata == nullptr || (device.type != kDLCUDA && device.type != kDLOpenCL))) {
    refuse("the executable needs a device of type ", formats::device_type_name(device.type),
           ", but this runtime has only the CPU, and GPUs for kernels that Ferrule built");
  }
  if (!device.scope.empty() && device.scope != "global") {
    refuse("the executable needs the memory scope '", device.scope, "', which this runtime lacks");
  }
  if (is_host) return {static_cast<DLDeviceType>(device.type), 0};
  if (program.gpu == nullptr) {
    const int type = metadata->device_type != kDLCPU ? metadata->device_type : device.type;
    program.gpu = &choose_gpu(type, library.chosen_gpu);
    program.session = program.gpu->open_session(metadata->device_architecture);
  }
  if (program.gpu->device().device_type != device.type)
    refuse("the executable is for another kind of GPU than its kernels");
  return program.gpu->device();
}

Value place_tensor(const Value& tensor, DLDevice device, const Program& program, GpuQueue* queue) {
  const DLDevice present = tensor.tensor().device;
  if (is_gpu(present) && program.gpu != nullptr && !same_device(present, program.gpu->device())) {
    refuse("an argument is on ", device_text(present), ", but the machine runs on ",
           device_text(program.gpu->device()));
  }
  if (is_gpu(present) != is_gpu(device))
    return view_on(Value::copy_to(device, tensor.tensor(), queue), device);
  return is_gpu(device) ? tensor : view_on(tensor, device);
}

}  // namespace

void bind_devices(const Executable& executable, const Kernels& library, Program& program) {
  for (const Executable::Device& device : executable.devices)
    program.devices.push_back(bind_device(device, library, program));
  program.host = program.devices[executable.host_device];
  if (is_gpu(program.host)) refuse("the executable has a GPU for its host");
}

Value place_on(const Value& value, DLDevice device, const Program& program, GpuQueue* queue) {
  std::unordered_map<const Object*, Value> placed;
  std::vector<Value> pending{value};
  while (!pending.empty()) {
    const Value item = pending.back();
    const size_t waiting = pending.size();
    Value result = item;
    if (item.kind() == Kind::Tensor && !placed.contains(item.get())) {
      result = place_tensor(item, device, program, queue);
    } else if (item.kind() == Kind::Adt && !placed.contains(item.get())) {
      std::vector<Value> fields;
      for (size_t i = 0; i < item.field_count(); ++i) {
        Value field = item.field(i);
        if (const auto found = placed.find(field.get()); found != placed.end()) {
          fields.push_back(found->second);
        } else {
          pending.push_back(std::move(field));
        }
      }
      if (pending.size() > waiting) continue;
      result = Value::adt(item.tag(), fields);
    }
    placed.emplace(item.get(), std::move(result));
    pending.pop_back();
  }
  return placed.at(value.get());
}

}  // namespace ferrule::runtime::vm
