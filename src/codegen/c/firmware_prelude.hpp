// The types and the small functions that firmware's code is written in.
#pragma once

#include <string>
#include <string_view>

namespace ferrule::c_backend {

/// Defines the names that `code` uses, and no others, of which a compiler would warn. Each of Arm's
/// instructions has a definition in plain arithmetic too, so the code runs on a host as well.
std::string firmware_prelude(std::string_view code);

}  // namespace ferrule::c_backend
