// Telling text from other bytes.
#pragma once

#include <string_view>

namespace ferrule {

/// Whether a string from a file is UTF-8 with no NUL, and so can go in a message.
bool is_text(std::string_view bytes);

}  // namespace ferrule
