// What `inspect` says about a source model or a composite description.
#pragma once

#include "ferrule/compiler.hpp"
#include "tools/ferrule/json.hpp"

namespace ferrule::cli {

Json to_json(const SourceDescription& source);

/// The signature and the operators.
void print_source(const SourceDescription& source);

}  // namespace ferrule::cli
