// Checks that bad input is refused, and with what words.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "ferrule/error.hpp"

namespace ferrule::test {

/// The message of the ferrule::Error that `body` throws.
inline std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_REFUSED(statement, message) \
  EXPECT_THAT(::ferrule::test::error_of([&] { statement; }), ::testing::HasSubstr(message))

}  // namespace ferrule::test
