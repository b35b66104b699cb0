#include "emit/graph_module.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/emit/builder.hpp"

namespace ferrule::test {
namespace {

using ::testing::ElementsAre;

TEST(GraphModule, NamesAreUniqueAndParametersAvoidInputs) {
  ProgramBuilder b;
  b.weight({0});
  const TensorId sum =
      b.call("f", {b.input("p0", {1}), b.input("f_1", {1}), b.weight({1}), b.weight({2})});
  b.output("y", b.reshape(b.call("f", {b.reshape(sum, {})}), {1}));
  const GraphModule module = generate_graph(b.program, "m");
  std::vector<std::string> names;
  for (const formats::Graph::Node& node : module.graph.nodes) names.push_back(node.name);
  EXPECT_THAT(names,
              ElementsAre("p0", "f_1", "p1", "p2", "f", "reshape_nop", "f_2", "reshape_nop_1"));
  EXPECT_THAT(module.graph.arg_nodes, ElementsAre(0, 1, 2, 3));
  for (size_t node = 0; node < 4; ++node) EXPECT_EQ(module.graph.entry({node}).storage_id, node);
  EXPECT_EQ(module.graph.nodes[5].function(), "__nop");
}

TEST(GraphModule, MetadataCountsEachKernelAndTheModel) {
  ProgramBuilder b;
  const TensorId weight = b.weight({1, 2, 3});
  b.output("y", b.call("g", {b.call("f", {b.call("f", {b.input("x", {16}), weight}), weight})}));
  b.program.kernels = {{"f", 100, 7, 1}, {"g", 5, 2, 9}};
  b.program.calls[2].sources = {"/relu", "/add"};
  EXPECT_EQ(write_metadata(
                formats::read_metadata(write_metadata(generate_graph(b.program, "m").metadata))),
            R"({"name":"m","inputs":[{"name":"x","dtype":"float32","shape":[16]}],)"
            R"("outputs":[{"name":"y","dtype":"float32","shape":[16]}],)"
            R"("flops":205,"io_bytes":128,"constant_bytes":12,"shared_workspace_bytes":7,)"
            R"("thread_workspace_bytes":9,"arena_bytes":128,"peak_live_bytes":128,"kernels":[)"
            R"({"symbol":"f","flops":100,"io_bytes":128,"constant_bytes":12,)"
            R"("shared_workspace_bytes":7,"thread_workspace_bytes":1},)"
            R"({"symbol":"g","flops":5,"io_bytes":128,"constant_bytes":0,)"
            R"("shared_workspace_bytes":2,"thread_workspace_bytes":9}],"calls":[)"
            R"({"node":2,"kernel":0,"sources":[]},{"node":3,"kernel":0,"sources":[]},)"
            R"({"node":4,"kernel":1,"sources":["/relu","/add"]}]})");
}

TEST(GraphModule, EachDeviceHasItsOwnArenaAndStorageIds) {
  ProgramBuilder b;
  const auto on_gpu = [&](TensorId id) {
    b.program.tensors[id].device = kDLCUDA;
    return id;
  };
  const auto copy = [&](TensorId id) { return b.reshape(id, {32}); };
  const TensorId first = on_gpu(b.call("f", {on_gpu(b.input("x", {32})), on_gpu(b.weight({1}))}));
  const TensorId on_host = b.call("g", {copy(first)}, {{0, 0}});
  b.output("y", on_gpu(b.call("f", {on_gpu(copy(on_host))})));

  GraphModule module = generate_graph(b.program, "m");
  std::vector<std::tuple<int64_t, int64_t, int64_t>> places;
  for (const formats::Graph::Entry& entry : module.graph.entries)
    places.emplace_back(entry.device_type, entry.storage_id, entry.offset);
  using testing::FieldsAre;
  EXPECT_THAT(places, ElementsAre(FieldsAre(2, 0, -1), FieldsAre(2, 1, -1), FieldsAre(2, 2, 0),
                                  FieldsAre(1, 3, 0), FieldsAre(1, 3, 0), FieldsAre(2, 2, 0),
                                  FieldsAre(2, 4, -1)));
  EXPECT_EQ(std::ranges::count(module.graph.nodes, "__copy", &formats::Graph::Node::function), 2);
  const formats::Metadata metadata = formats::read_metadata(write_metadata(module.metadata));
  EXPECT_EQ(metadata.device_type, kDLCUDA);
  EXPECT_EQ(metadata.arena_bytes, 256);
  EXPECT_EQ(metadata.device_arena_bytes, 128);
  EXPECT_EQ(metadata.device_constant_bytes, 4);

  module.graph.entries[5].storage_id = 3;
  EXPECT_THAT([&] { verify(module.graph); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("on devices of the types 1 and 2")));
}

TEST(GraphModule, OffsetsPastFourGigabytesFitTvmsIntegers) {
  ProgramBuilder b;
  b.output("y", b.call("f", {b.call("f", {b.call("f", {b.input("x", {int64_t{1} << 31})})})}));
  EXPECT_THAT(write_graph(generate_graph(b.program, "m").graph),
              testing::HasSubstr("[-1, 0, 134217728, -1]"));
}

}  // namespace
}  // namespace ferrule::test
