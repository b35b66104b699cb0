// Lines of C, and the spelling of types and literals. One spelling serves every dialect, since each
// dialect's prelude defines the same names.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>

#include "graph/scalar.hpp"

namespace ferrule::c_backend {

class Source {
 public:
  explicit Source(size_t depth = 0) : depth_(depth) {}

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(depth_ * 2, ' ') += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  /// Writes `heading { ... }`.
  void block(const std::string& heading, const std::function<void()>& body);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_;
};

/// Of a variable. A float16 is an integer of its bits.
std::string type_name(DType dtype);
/// Of so many elements in memory, where a bool is a byte. A vector's lanes are `.s0` and so on.
std::string stored_type_name(DType dtype, int lanes = 1);

/// Exact, and safe as an operand of any operator.
std::string literal(Scalar value);

}  // namespace ferrule::c_backend
