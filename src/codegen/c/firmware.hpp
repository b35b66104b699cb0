// A function of the loop IR as C99 for a microcontroller.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loops/ir.hpp"

namespace ferrule::c_backend {

struct FirmwareFunction {
  /// All that follows `static int name`. It returns 0, or one more than a complaint's position.
  std::string text;
  /// The buffers that its parameters point to. A row's number comes after them.
  std::vector<int> buffers;
  bool can_fail = false;
};

/// The function has no unused buffer or value, and only the vectors of schedule/micro. Its
/// constants and its scratch are aligned to 4 bytes. New complaints are added to `complaints`.
FirmwareFunction print_firmware(const loops::Function& function, const std::optional<Sym>& row,
                                std::vector<std::string>& complaints);

}  // namespace ferrule::c_backend
