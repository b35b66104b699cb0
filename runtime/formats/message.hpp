// Error messages for the runtime, which depends on no library but the standard one.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ferrule/error.hpp"

namespace ferrule {

namespace detail {

// The runtime has hundreds of messages, so each must take little code where it is written. A part
// becomes one word of a C variadic call, and one constant says what all of them are.

inline const char* to_word(const char* string) { return string; }
inline const std::string* to_word(const std::string& string) { return &string; }
inline const std::string_view* to_word(const std::string_view& string) { return &string; }
inline int64_t to_word(std::signed_integral auto value) { return value; }
inline uint64_t to_word(std::unsigned_integral auto value) { return value; }

enum class WordKind : uint8_t { End, Terminated, String, View, Signed, Unsigned };
constexpr int kWordKindBits = 3;

template <class Word>
constexpr WordKind kKindOf = std::is_same_v<Word, const char*>               ? WordKind::Terminated
                             : std::is_same_v<Word, const std::string*>      ? WordKind::String
                             : std::is_same_v<Word, const std::string_view*> ? WordKind::View
                             : std::is_same_v<Word, int64_t>                 ? WordKind::Signed
                                                                             : WordKind::Unsigned;

/// The first is in the lowest bits.
template <class... Words>
consteval uint64_t kinds_of() {
  static_assert(sizeof...(Words) * kWordKindBits <= 64, "join some of the parts first");
  uint64_t kinds = 0;
  int position = 0;
  ((kinds |= static_cast<uint64_t>(kKindOf<Words>) << kWordKindBits * position++), ...);
  return kinds;
}

std::string join(uint64_t kinds, ...);
[[noreturn, gnu::cold]] void throw_joined(uint64_t kinds, ...);

}  // namespace detail

/// Joins strings and integers.
template <class... Parts>
[[gnu::always_inline]] inline std::string text(const Parts&... parts) {
  return detail::join(detail::kinds_of<decltype(detail::to_word(parts))...>(),
                      detail::to_word(parts)...);
}

/// Reports bad input.
template <class... Parts>
[[noreturn, gnu::always_inline]] inline void refuse(const Parts&... parts) {
  detail::throw_joined(detail::kinds_of<decltype(detail::to_word(parts))...>(),
                       detail::to_word(parts)...);
}

/// Calls `body`, and puts the name of a file before any error that it reports.
template <class Body>
auto in_file(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    refuse(name, ": ", error.what());
  }
}

/// What `show` gives for each item, as in "a, b, c".
template <class Items, class Show>
std::string with_commas(const Items& items, const Show& show) {
  std::string result;
  const char* separator = "";
  for (const auto& item : items) result += text(std::exchange(separator, ", "), show(item));
  return result;
}

/// Such as "1 input" or "2 inputs".
std::string counted(uint64_t count, std::string_view noun);

/// Such as "[1, 3, 224, 224]".
std::string list_text(std::span<const int64_t> values);

}  // namespace ferrule
