// Users' names and Ferrule's types in C.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.hpp"

namespace ferrule::firmware {

/// Fails unless a model's name can start its files' names and its symbols.
void check_name(std::string_view name);
/// How its macros start.
std::string upper_case(std::string name);

/// A string literal of any bytes, which is also safe inside a comment.
std::string string_literal(std::string_view text);

/// Such as "int8_t". A type that C lacks is an unsigned integer of its bits.
std::string standard_type(DType dtype);

/// A braced list, in lines of moderate length.
std::string initializer(const std::vector<std::string>& items, int indent = 0);

}  // namespace ferrule::firmware
