// Lines of C, and the spelling of types and literals. One spelling serves every dialect, since each
// dialect's prelude defines the same names.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>
#include <vector>

#include "graph/scalar.hpp"

namespace ferrule::c_backend {

using Body = std::function<void()>;

class Source {
 public:
  /// The text starts one block deep, as a function's body does.
  Source() : blocks_(1) {}

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    line_at(depth(), fmt::format(format, std::forward<Args>(args)...));
  }
  /// Adds a line to a block that is open, before the statement that it is in the middle of.
  void line_at(size_t depth, const std::string& text);
  /// Writes `heading { ... }`, and `else { ... }` if there is a second body.
  void block(const std::string& heading, const Body& body, const Body& otherwise = {});

  size_t depth() const { return blocks_.size() - 1; }
  const std::string& text() const { return blocks_.front(); }

 private:
  std::string nested(const Body& body);

  std::vector<std::string> blocks_;
};

/// Of a variable. A storage-only type is an integer of its bits.
std::string type_name(DType dtype);
/// Of so many elements in memory, where a bool is a byte. A vector's lanes are `.s0` and so on.
std::string stored_type_name(DType dtype, int lanes = 1);

/// Exact, and safe as an operand of any operator.
std::string literal(Scalar value);

/// The code reports a complaint by its position among these. One that is new joins them.
size_t add_complaint(std::vector<std::string>& complaints, const std::string& complaint);

}  // namespace ferrule::c_backend
