// The devices that a program can use: the host, under any of its names, and one GPU.
#pragma once

#include <dlpack/dlpack.h>

#include "runtime/formats/executable.hpp"
#include "runtime/vm/program.hpp"
#include "runtime/vm/value.hpp"

namespace ferrule::runtime::vm {

/// Gives the program a real device for each virtual one. Refuses if there is none.
void bind_devices(const formats::Executable& executable, const Kernels& library, Program& program);

/// The value with every tensor in it on `device`, but for those that closures have captured. The
/// queue is the run's, or null if the program has no GPU.
Value place_on(const Value& value, DLDevice device, const Program& program, GpuQueue* queue);

}  // namespace ferrule::runtime::vm
