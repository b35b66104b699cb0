#include "import/onnx/definitions.hpp"

namespace ferrule::onnx {
namespace {

using namespace std::string_view_literals;

/// A model whose functions have, as their overload, the opset that brought them in.
constexpr std::string_view kDefinitions =
#include "onnx_definitions.inc"
    ;

}  // namespace

const Function* find_definition(const OperatorName& name, int64_t opset) {
  static const Model model = read_model(std::as_bytes(std::span(kDefinitions)));
  if (!name.overload.empty()) return nullptr;
  // Overloads have one width, so they are in order.
  const Function* found = nullptr;
  for (auto entry = model.functions.lower_bound(name); entry != model.functions.end(); ++entry) {
    const OperatorName& key = entry->first;
    if (key.domain != name.domain || key.type != name.type) break;
    if (found == nullptr || std::stoll(key.overload) <= opset) found = &entry->second;
  }
  return found;
}

}  // namespace ferrule::onnx
