// Symbolic integers in C, and the loops and branches over them. The registers of a GPU or a
// microcontroller have 32 bits, so a sum has 64 only where its bounds don't prove that it fits.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/c/source.hpp"
#include "support/sym.hpp"

namespace ferrule::c_backend {

class IndexPrinter {
 public:
  explicit IndexPrinter(Source& out) : out_(&out), scopes_(1) {}

  /// Safe as an operand of a comparison. Its parts are first given names, for later ones to share.
  std::string value(const Sym& expression);
  /// Whether no condition is negative.
  std::string all_hold(const std::vector<Sym>& conditions);
  /// Such as "i32 row3".
  static std::string declaration(const Sym& leaf);
  static std::string name_of(const Atom& leaf);

  /// Writes a block. The names that are made inside it are forgotten at its end.
  void block(const std::string& heading, const Body& body, const Body& otherwise = {});
  /// Runs a variable over its extent. `hint` goes before the `for`.
  void loop(std::string_view hint, const Sym& variable, const Body& body);
  /// Runs `then` if no condition is negative.
  void branch(const std::vector<Sym>& conditions, const Body& then, const Body& otherwise);
  /// Notes that a variable starts in the innermost block.
  void start(const Sym& variable) { starts_[variable.atom()->number] = out_->depth(); }

  /// The free sizes that have been mentioned.
  const std::set<Sym, SymLess>& sizes() const { return sizes_; }

 private:
  // Each takes the depth of the block that new names go into.
  std::string named(const Sym& expression, size_t depth);
  std::string sum(const Sym& expression, size_t depth);
  std::string compound(const Atom& atom, size_t depth);

  Source* out_;
  std::vector<std::map<Sym, std::string, SymLess>> scopes_;
  std::set<Sym, SymLess> sizes_;
  std::map<int, size_t> starts_;  ///< By the number of a variable.
  int names_ = 0;
};

}  // namespace ferrule::c_backend
