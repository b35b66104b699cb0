// What `inspect` prints about a compiled model, and about each of its files alone.
#pragma once

#include <optional>
#include <vector>

#include "runtime/formats/model_files.hpp"
#include "tools/ferrule/graph_view.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {

/// The target, the sizes and the costs, for the table under the title.
std::vector<Row> facts_of(const formats::Header& header, const formats::Metadata& metadata);

/// The signature, the kernel calls and the weights.
void print_graph(const GraphView& view, const std::optional<formats::Metadata>& metadata);

/// With metadata, kernel calls are also listed in the source model's names.
void print_bytecode(const formats::Executable& executable,
                    const std::optional<formats::Metadata>& metadata);

void print_params(const std::vector<formats::Param>& params);

/// Every section that applies. `view` is of the model's graph, if it has one.
void print_model(const formats::ModelFiles& files, const std::optional<GraphView>& view);

}  // namespace ferrule::cli
