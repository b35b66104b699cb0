// Reading what the user gives: source models, and tensors that become constants.
#pragma once

#include <filesystem>
#include <string_view>

#include "external/backends.hpp"
#include "ferrule/compiler.hpp"
#include "graph/graph.hpp"
#include "import/options.hpp"

namespace ferrule {

/// Errors name the file. With back ends, the graph has Offers for `hand_over`.
Graph import_file(const std::filesystem::path& path, const CompileOptions& options,
                  std::vector<std::filesystem::path>* external_data = nullptr,
                  const Backends* backends = nullptr, NamedNodes* tensors = nullptr);

/// `subject` names the tensor in errors.
Array copy_tensor(const DLTensor& tensor, std::string_view subject);

}  // namespace ferrule
