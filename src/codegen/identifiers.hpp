// The characters of a name in C and in an object file. Unlike <cctype>, these ignore the locale.
#pragma once

namespace ferrule {

constexpr bool is_lower_case(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_letter(char c) { return is_lower_case(c) || (c >= 'A' && c <= 'Z'); }
constexpr bool is_identifier_part(char c) {
  return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
}

}  // namespace ferrule
