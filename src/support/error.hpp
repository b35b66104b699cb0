// The two ways in which compilation stops: the user's mistake, and our own.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <utility>

#include "ferrule/error.hpp"

namespace ferrule {

/// Reports bad input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Calls `action`, and puts `subject` before the message of any Error. The subject is text, or a
/// function that gives the text when it is needed.
template <class Subject>
auto blaming(const Subject& subject, const auto& action) {
  try {
    return action();
  } catch (const Error& error) {
    if constexpr (std::invocable<Subject>) {
      fail("{}: {}", subject(), error.what());
    } else {
      fail("{}: {}", subject, error.what());
    }
  }
}

/// Reports a bug in Ferrule.
template <class... Args>
[[noreturn]] void bug(fmt::format_string<Args...> format, Args&&... args) {
  throw InternalError("internal error: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ferrule

/// Checks an invariant, in every build.
#define FERRULE_ASSERT(condition) \
  ((condition) ? void() : ::ferrule::bug("{}:{}: {} is false", __FILE_NAME__, __LINE__, #condition))
