// A scheduled graph as the instructions of a function.
//
// Each tensor is allocated just before its kernel, and its register is killed after its last use,
// so the pool hands the next kernel memory that is still in the cache. Loops are backward jumps.
#pragma once

#include <vector>

#include "emit/bytecode/module.hpp"
#include "emit/scheduled_graph.hpp"
#include "runtime/formats/assembler.hpp"

namespace ferrule::bytecode {

using formats::Register;

/// Appends the code, and returns the registers of the outputs. Those of the inputs are left alone.
std::vector<Register> write_instructions(Module& module, formats::Assembler& code,
                                         const ScheduledGraph& graph,
                                         const std::vector<Register>& inputs);

}  // namespace ferrule::bytecode
