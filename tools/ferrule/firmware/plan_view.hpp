// Firmware's steps and memory plan, as a drawing.
#pragma once

#include "tools/ferrule/firmware/manifest.hpp"
#include "tools/ferrule/svg.hpp"

namespace ferrule::cli {

/// Each layer has a row, so a step that runs by rows takes several.
Diagram diagram_of(const Manifest& manifest);

}  // namespace ferrule::cli
