// Machine code from loop IR, through LLVM. It is reached by its C interface, whose headers are
// small, and which changes little between versions.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "loops/ir.hpp"
#include "support/target.hpp"

namespace ferrule::llvm_backend {

struct ObjectCode {
  std::vector<std::byte> elf;  ///< A relocatable file that needs no library.
  std::string llvm_ir;         ///< These are filled in only on request.
  std::string assembly;
  std::string device_source;
};

/// A packed function that another object defines. With no symbol, it is the count of draws that
/// graph/random.hpp describes.
struct Callee {
  std::string symbol;
  int skipped = 0;  ///< How many of the first arguments it does not get.
};

/// Defines `symbol` as a packed function that checks its arguments and runs `function`, or else
/// passes them to `callee`. A GPU function carries its device code. Any number of threads may call
/// this at once.
ObjectCode generate(const loops::Function& function, const std::string& symbol,
                    const Target& target, bool with_text, const std::optional<Callee>& callee = {});

}  // namespace ferrule::llvm_backend
