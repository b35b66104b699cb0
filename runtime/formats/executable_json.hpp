// An executable as JSON, for programs.
#pragma once

#include <string>

#include "runtime/formats/executable.hpp"

namespace ferrule::formats {

/// An object, as docs/formats.md gives it. The executable has been verified.
std::string describe_executable(const Executable& executable);

}  // namespace ferrule::formats
