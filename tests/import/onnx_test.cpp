// What the importer builds, where a compiled model cannot show it: free sizes and the form of the
// IR.
#include <ferrule_onnx.pb.h>
#include <gmock/gmock.h>

#include "graph/print.hpp"
#include "graph/verify.hpp"
#include "import/onnx/import.hpp"
#include "runtime/formats/files.hpp"

namespace ferrule {
namespace {

namespace proto = onnx::proto;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using Names = std::vector<std::string>;

/// A model whose result is the tensor "y".
class Model {
 public:
  Model() {
    file_.add_opset_import()->set_version(19);
    graph().add_output()->set_name("y");
  }

  /// Each dimension is a number, a name, or empty.
  Model& input(const std::string& name, const Names& shape, int type = proto::TensorProto::FLOAT) {
    proto::ValueInfoProto& value = *graph().add_input();
    value.set_name(name);
    proto::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
    tensor.set_elem_type(type);
    for (const std::string& extent : shape) {
      auto& dimension = *tensor.mutable_shape()->add_dim();
      dimension.set_dim_param(extent);
      if (std::isdigit(extent[0]) != 0) dimension.set_dim_value(std::stoll(extent));
    }
    return *this;
  }

  Model& integers(const std::string& name, const Extents& values) {
    initializer(name, proto::TensorProto::INT64, {std::ssize(values)})
        .mutable_int64_data()
        ->Add(values.begin(), values.end());
    return *this;
  }

  Model& floats(const std::string& name, const Extents& shape, std::vector<float> values = {}) {
    values.resize(element_count(shape), 1);
    initializer(name, proto::TensorProto::FLOAT, shape)
        .mutable_float_data()
        ->Add(values.begin(), values.end());
    return *this;
  }

  Model& node(const std::string& type, const Names& inputs, const std::string& output = "y") {
    proto::NodeProto& node = *graph().add_node();
    node.set_op_type(type);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(output);
    return *this;
  }

  // Attributes of the last node.
  Model& with(const std::string& name, int64_t value) {
    attribute(name, proto::AttributeProto::INT).set_i(value);
    return *this;
  }
  Model& with(const std::string& name, const Extents& values) {
    attribute(name, proto::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
    return *this;
  }

  Graph import(const ImportOptions& options = {}) const {
    Graph graph = import_onnx(bytes_of(file_.SerializeAsString()), options);
    verify(graph);
    return graph;
  }

  std::string result_type(const ImportOptions& options = {}) const {
    const Graph graph = import(options);
    return to_string(graph[graph.outputs().front().node].type);
  }

  SourceDescription describe() const { return describe_onnx(bytes_of(file_.SerializeAsString())); }

 private:
  proto::GraphProto& graph() { return *file_.mutable_graph(); }

  proto::TensorProto& initializer(const std::string& name, int type, const Extents& shape) {
    proto::TensorProto& tensor = *graph().add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(type);
    tensor.mutable_dims()->Add(shape.begin(), shape.end());
    return tensor;
  }

  proto::AttributeProto& attribute(const std::string& name,
                                   proto::AttributeProto::AttributeType type) {
    proto::AttributeProto& attribute = *graph().mutable_node()->rbegin()->add_attribute();
    attribute.set_name(name);
    attribute.set_type(type);
    return attribute;
  }

  proto::ModelProto file_;
};

Model image() { return Model().input("x", {"batch", "4", "height", "width"}); }

TEST(FreeSizes, PassThroughShapeGatherConcatAndReshape) {
  const Model model = image()
                          .integers("picks", {0, -2})
                          .integers("rest", {-1})
                          .node("Shape", {"x"}, "shape")
                          .node("Gather", {"shape", "picks"}, "kept")
                          .node("Concat", {"kept", "rest"}, "target")
                          .with("axis", 0)
                          .node("Reshape", {"x", "target"});
  EXPECT_EQ(model.result_type(), "f32[batch, height, width * 4]");
  EXPECT_EQ(model.result_type({.shapes = {{"x", {2, 4, 5, 6}}}}), "f32[2, 5, 24]");
}

TEST(FreeSizes, PassThroughLogic) {
  const Model model = Model()
                          .input("x", {"n"})
                          .integers("four", {4})
                          .node("Shape", {"x"}, "shape")
                          .node("Less", {"shape", "four"}, "short")
                          .node("Not", {"short"}, "long")
                          .node("Or", {"long", "long"}, "either")
                          .node("Where", {"either", "shape", "four"}, "target")
                          .node("ConstantOfShape", {"target"});
  const Graph graph = model.import();
  const Sym extent = graph[graph.outputs().front().node].type.shape.front();
  EXPECT_EQ(substitute(extent, leaf_to(Sym::size("n"), 3)), 4);
  EXPECT_EQ(substitute(extent, leaf_to(Sym::size("n"), 9)), 9);
}

TEST(FreeSizes, PassThroughWindows) {
  const auto strided = [](const std::string& type) {
    return image()
        .floats("w", {4, 4, 3, 3})
        .node(type, {"x", "w"})
        .with("strides", {2, 1})
        .with("pads", {1, 1, 1, 1})
        .result_type();
  };
  EXPECT_EQ(strided("Conv"), "f32[batch, 4, (height + 1) / 2, width]");
  EXPECT_EQ(strided("ConvTranspose"), "f32[batch, 4, height * 2 - 1, width]");
}

TEST(FreeSizes, PassThroughSlices) {
  const auto sliced = [](int64_t start, int64_t end, int64_t step) {
    return Model()
        .input("x", {"n"})
        .integers("start", {start})
        .integers("end", {end})
        .integers("step", {step})
        .node("Slice", {"x", "start", "end", "", "step"})
        .result_type();
  };
  EXPECT_EQ(sliced(0, INT64_MAX, 1), "f32[n]");
  EXPECT_EQ(sliced(-1, INT64_MIN, -1), "f32[n]");
  EXPECT_EQ(sliced(1, -1, 1), "f32[max(n - 2, 0)]");
  EXPECT_EQ(sliced(0, 5, 1), "f32[min(n, 5)]");
}

TEST(FreeSizes, ThatAreAnonymousDifferFromAllOthers) {
  const Model model = Model().input("x", {"", "x_dim0", ""}).node("Relu", {"x"});
  EXPECT_EQ(model.result_type(), "f32[x_dim0_1, x_dim0, x_dim2]");
  EXPECT_EQ(Model().input("x", {"?", "?", "-1", "-2", "None"}).node("Relu", {"x"}).result_type(),
            "f32[x_dim0, x_dim1, x_dim2, x_dim3, x_dim4]");
}

TEST(FreeSizes, ThatMayDifferAreBroadcastAtRunTime) {
  const Model model = Model().input("a", {"m"}).input("b", {"n"}).node("Add", {"a", "b"});
  EXPECT_THAT(to_string(model.import()), HasSubstr("require"));
}

TEST(FreeSizes, WhoseFormulaKeepsGrowingAreNamed) {
  Model model = Model().input("0", {"n"}).integers("start", {-100}).integers("end", {-1});
  for (int i = 0; i < 100; ++i) {
    model.node("Slice", {std::to_string(i), "start", "end"}, i < 99 ? std::to_string(i + 1) : "y");
  }
  EXPECT_LT(model.result_type().size(), 200);
}

TEST(FreeSizes, KeepTheirNamesWhenAReshapeSplitsThemAgain) {
  const Model model = Model()
                          .input("x", {"batch", "length", "6"})
                          .integers("rows", {-1, 6})
                          .integers("picks", {0, 1})
                          .integers("heads", {2, -1})
                          .node("Reshape", {"x", "rows"}, "matrix")
                          .node("Shape", {"x"}, "shape")
                          .node("Gather", {"shape", "picks"}, "front")
                          .node("Concat", {"front", "heads"}, "target")
                          .with("axis", 0)
                          .node("Reshape", {"matrix", "target"});
  EXPECT_EQ(model.result_type(), "f32[batch, length, 2, 3]");
}

TEST(Forms, AWholeUpscaleIsAView) {
  const Model model =
      Model().input("x", {"n", "3"}).floats("s", {2}, {3, 1}).node("Resize", {"x", "", "s"});
  EXPECT_EQ(to_string(model.import()), R"(%0: f32[n, 3] = input "x"
%1: f32[2] = constant {3, 1}  # "Resize:y"
%2: f32[n * 3, 3] = view %0[i0 / 3, i1]  # "Resize:y"
output "y" = %2
)");
}

TEST(Forms, AGatherAtAKnownIndexIsAView) {
  const Model model = Model()
                          .input("x", {"n", "3"})
                          .input("v", {"m"})
                          .node("Size", {"v"}, "i")
                          .node("Gather", {"x", "i"});
  EXPECT_THAT(to_string(model.import()), HasSubstr("f32[3] = view %0[m, i0]"));
}

TEST(Forms, ATransposedConvolutionMultipliesNoFillers) {
  const Graph graph = Model()
                          .input("x", {"1", "2", "10", "10"})
                          .floats("w", {2, 5, 3, 3})
                          .node("ConvTranspose", {"x", "w"})
                          .with("strides", {2, 2})
                          .with("pads", {1, 1, 1, 1})
                          .import();
  Sym products = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto* sum = graph[id].as<Contract>()) {
      products += product(graph[id].type.shape) * product(sum->extents);
    }
  }
  EXPECT_EQ(products.value(), 10 * 10 * 2 * 5 * 3 * 3);
}

TEST(Description, CoversModelsThatCannotBeImported) {
  const SourceDescription description = Model()
                                            .input("x", {"n", "3"}, proto::TensorProto::FLOAT16)
                                            .input("w", {"3"})
                                            .floats("w", {3})
                                            .node("Add", {"x", "w"}, "a")
                                            .node("Add", {"a", "w"}, "b")
                                            .node("StringSplit", {"b"})
                                            .describe();
  EXPECT_EQ(description.format, "ONNX, opset 19");
  ASSERT_EQ(description.inputs.size(), 1);
  EXPECT_EQ(description.inputs[0].dtype, "float16");
  EXPECT_THAT(description.inputs[0].shape, ElementsAre("n", "3"));
  EXPECT_THAT(description.operators, ElementsAre(Pair("Add", 2), Pair("StringSplit", 1)));
  EXPECT_THAT(description.unsupported, ElementsAre("StringSplit"));
  EXPECT_EQ(description.weight_bytes, 12);
}

}  // namespace
}  // namespace ferrule
