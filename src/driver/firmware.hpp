// The compiler from the graph IR down to C for a microcontroller.
#pragma once

#include "ferrule/compiler.hpp"
#include "graph/graph.hpp"

namespace ferrule {

/// Firmware has no loops over layers, so a recurrent layer is written out, up to so many steps.
constexpr int64_t kFirmwareSteps = 128;

/// Refuses the options that firmware has no use for, and a target or a name that it cannot have.
void check_firmware_options(const CompileOptions& options);

/// `source` gives the scales and zero points of the inputs and the outputs.
CompiledModel compile_firmware(Graph graph, const CompileOptions& options,
                               const SourceDescription& source = {});

}  // namespace ferrule
