// An executable as text, for people.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/formats/executable.hpp"

namespace ferrule::formats {

// The executables that these take have been verified.

/// Such as "cpu" or "cuda", or the number of a type that has no name.
std::string device_type_name(int32_t type);

/// Such as "$6 = alloc_tensor $4 + $5, float32 [2, 3]".
std::string instruction_text(const Executable& executable, const Executable::Function& function,
                             size_t position);

// Each of these is whole lines.
std::string disassemble(const Executable& executable);
std::string list_constants(const Executable& executable);
std::string list_devices(const Executable& executable);
std::string list_kernels(const Executable& executable);
std::string list_statistics(const Executable& executable);

}  // namespace ferrule::formats
