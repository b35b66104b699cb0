// What the subcommands print about firmware. Sizes are exact, since every byte of it counts.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/firmware/firmware.hpp"
#include "tools/ferrule/firmware/manifest.hpp"

namespace ferrule::cli {

/// For `compile`: kernels, weights, the arena, and the layers that run by rows.
void print_firmware_summary(const Manifest& manifest);

/// For `inspect`: the same, the signature and every step.
void print_firmware(const Manifest& manifest);

/// For `bench` on a board.
void print_firmware_cost(const TimingArguments& arguments, const Firmware& firmware,
                         const Firmware::Cost& cost);

/// For `profile` on a board, given the instructions in each function.
void print_firmware_profile(const TimingArguments& arguments, const Firmware& firmware,
                            const std::map<std::string, uint64_t>& instructions);

}  // namespace ferrule::cli
