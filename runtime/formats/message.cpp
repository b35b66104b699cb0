#include "runtime/formats/message.hpp"

#include <cstdarg>

namespace ferrule {
namespace {

std::string join_words(uint64_t kinds, std::va_list words) {
  using enum detail::WordKind;
  std::string result;
  for (;; kinds >>= detail::kWordKindBits) {
    switch (static_cast<detail::WordKind>(kinds % (1 << detail::kWordKindBits))) {
      case End: return result;
      case Terminated: result += va_arg(words, const char*); break;
      case String: result += *va_arg(words, const std::string*); break;
      case View: result += *va_arg(words, const std::string_view*); break;
      case Signed: result += std::to_string(va_arg(words, int64_t)); break;
      case Unsigned: result += std::to_string(va_arg(words, uint64_t)); break;
    }
  }
}

}  // namespace

std::string detail::join(uint64_t kinds, ...) {
  std::va_list words;
  va_start(words, kinds);
  std::string result = join_words(kinds, words);
  va_end(words);
  return result;
}

void detail::throw_joined(uint64_t kinds, ...) {
  std::va_list words;
  va_start(words, kinds);
  const std::string message = join_words(kinds, words);
  va_end(words);
  throw Error(message);
}

std::string counted(uint64_t count, std::string_view noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

std::string list_text(std::span<const int64_t> values) {
  std::string result;
  for (const int64_t value : values) result += text(result.empty() ? "" : ", ", value);
  return text("[", result, "]");
}

}  // namespace ferrule
