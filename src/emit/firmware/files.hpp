// The files of `--emit c`.
#pragma once

#include <string>

#include "emit/firmware/code.hpp"
#include "ferrule/compiler.hpp"

namespace ferrule::firmware {

struct Firmware {
  const Network& network;
  const Plan& plan;
  Code code;
};

/// N.h: the one function, and the sizes and encodings of what it takes.
std::string write_header(const Firmware& firmware);
/// Its declarator, which N.c defines.
std::string run_signature(const Network& network);

/// N.json: the same facts and the plan, for tools.
std::string write_manifest(const Firmware& firmware);

/// N.graph.json and N.crt.h: the steps as a graph and as packed functions, for the C runtime.
std::string write_graph(const Firmware& firmware);
std::string write_crt_module(const Firmware& firmware, const std::string& graph);

/// All of those, with N.c and N.weights.h.
CompiledModel package(const Network& network, const Plan& plan);

}  // namespace ferrule::firmware
