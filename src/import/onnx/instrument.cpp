#include "import/onnx/instrument.hpp"

#include <ferrule_onnx.pb.h>

#include <climits>
#include <map>

#include "import/onnx/model.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

int element_type_of(DType dtype) {
  for (int type = proto::TensorProto::DataType_MIN; type <= proto::TensorProto::DataType_MAX;
       ++type) {
    if (element_type_name(type) == name_of(dtype)) return type;
  }
  bug("ONNX has no {}", dtype);
}

}  // namespace

std::vector<std::byte> instrument(std::span<const std::byte> model, const std::vector<Tap>& taps) {
  proto::ModelProto file = *read_model(model).storage;
  proto::GraphProto& graph = *file.mutable_graph();
  std::map<std::string, proto::ValueInfoProto> declared;
  for (const proto::ValueInfoProto& output : graph.output()) declared[output.name()] = output;
  graph.clear_output();

  std::map<std::string, std::string> replacements;
  for (const Tap& tap : taps) {
    *graph.add_output() = declared[tap.tensor];
    graph.mutable_output()->rbegin()->set_name(tap.tensor);
    if (tap.input.empty()) continue;
    replacements[tap.tensor] = tap.input;
    proto::ValueInfoProto& input = *graph.add_input();
    input.set_name(tap.input);
    input.mutable_type()->mutable_tensor_type()->set_elem_type(element_type_of(tap.dtype));
  }
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for (std::string& name : *node.mutable_input()) {
      if (replacements.contains(name)) name = replacements.at(name);
    }
  }

  std::vector<std::byte> bytes(file.ByteSizeLong());
  if (bytes.size() > INT_MAX ||
      !file.SerializeToArray(bytes.data(), static_cast<int>(bytes.size())))
    fail("the model is too large to be given more outputs");
  return bytes;
}

}  // namespace ferrule::onnx
