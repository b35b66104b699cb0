// The boards of QEMU on which firmware runs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ferrule::cli {

struct Board {
  std::string_view target;
  std::string_view machine;    ///< QEMU's name for it.
  std::string_view gcc_flags;  ///< With spaces between.
  /// Its largest memory, which holds the code, the weights and the tensors.
  uint32_t memory_address;
  uint32_t memory_bytes;
  /// A register of the FPGA that counts up from reset, and its period where an instruction takes
  /// one nanosecond.
  uint32_t counter_address;
  uint32_t instructions_per_tick;
};

constexpr std::array<Board, 2> kBoards{{
    {"cortex-m4", "mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 -mthumb",
     0x2100'0000, 16 << 20, 0x4002'8018, 40},
    // Its DDR goes on for 2 GiB, but past the first the core takes addresses for devices'.
    {"cortex-m55", "mps3-an547", "-mcpu=cortex-m55 -mfloat-abi=hard -mthumb", 0x6000'0000, 1 << 30,
     0x4930'2018, 50},
}};

/// Null if the target has none.
constexpr const Board* find_board(std::string_view target) {
  for (const Board& board : kBoards) {
    if (board.target == target) return &board;
  }
  return nullptr;
}

/// Whether a model becomes C for this target, unless another format is asked for.
constexpr bool is_firmware_target(std::string_view target) {
  return target == "c" || find_board(target) != nullptr;
}

}  // namespace ferrule::cli
