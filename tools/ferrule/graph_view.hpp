// A graph as its user thinks of it: inputs, kernel calls in the source model's names, and outputs.
#pragma once

#include <optional>
#include <vector>

#include "runtime/formats/graph.hpp"
#include "runtime/formats/metadata.hpp"
#include "tools/ferrule/svg.hpp"

namespace ferrule::cli {

struct GraphView {
  /// Without metadata, names come from the graph, and p0, p1, ... are taken for the weights.
  GraphView(const formats::Graph& graph, const std::optional<formats::Metadata>& metadata);

  /// Whether anything is off the CPU. Only then do the diagram and `weight_devices` name devices.
  bool spans_devices = false;
  std::vector<std::string> weight_devices;
  std::vector<formats::Port> inputs;
  std::vector<formats::Port> weights;
  std::vector<formats::Port> outputs;
  Diagram diagram;
};

}  // namespace ferrule::cli
