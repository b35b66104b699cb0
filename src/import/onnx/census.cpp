#include "import/onnx/census.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <cstdint>

#include "support/array.hpp"
#include "support/error.hpp"

namespace ferrule::onnx {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

// Defines `Message`, and `kFields[message][number]`, which is the message that a field holds.
#include "onnx_nesting.inc"

Message message_in(Message parent, size_t number) {
  const auto& fields = kFields.at(static_cast<size_t>(parent));
  return number < fields.size() ? fields.at(number) : Message::None;
}

/// Whether a field is one dimension of a shape, or a packed list of them.
bool holds_dimensions(Message parent, int number) {
  return parent == Message::SparseTensorProto
             ? number == 3
             : number == 1 &&
                   (parent == Message::TensorProto || parent == Message::TensorShapeProto);
}

/// The importer refuses a rank that is over the limit with the tensor's name, if it is used. This
/// is for one so far over that parsing it would cost too much.
constexpr int kMaxShapeBytes = 1 << 16;

class Census {
 public:
  explicit Census(std::span<const std::byte> file)
      : stream_(reinterpret_cast<const uint8_t*>(file.data()), static_cast<int>(file.size())) {}

  /// False if it meets damage.
  bool count(Message message, int depth_left) {
    if (message == Message::NodeProto && ++nodes_ > kMaxNodes)
      fail("the model has more than {} nodes, which is the limit", kMaxNodes);
    int shape_bytes = 0;
    while (const uint32_t tag = stream_.ReadTag()) {
      const int number = Wire::GetTagFieldNumber(tag);
      const int start = stream_.CurrentPosition();
      const bool is_record = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
      if (is_record && ++records_ > kMaxRecords)
        fail("the model has more than {} names and other records, which is the limit", kMaxRecords);
      const Message inner = is_record ? message_in(message, number) : Message::None;
      if (inner == Message::None ? !Wire::SkipField(&stream_, tag) : !enter(inner, depth_left))
        return false;
      if (holds_dimensions(message, number)) shape_bytes += stream_.CurrentPosition() - start;
      if (shape_bytes > kMaxShapeBytes)
        fail("a tensor has thousands of dimensions, but the limit is {}", kMaxRank);
    }
    return true;
  }

 private:
  bool enter(Message message, int depth_left) {
    if (depth_left == 0) fail("the model's subgraphs or types nest more than {} deep", kMaxNesting);
    int length = 0;
    if (!stream_.ReadVarintSizeAsInt(&length)) return false;
    const int outer = stream_.PushLimit(length);
    const bool is_whole = count(message, depth_left - 1);
    stream_.PopLimit(outer);
    return is_whole;
  }

  google::protobuf::io::CodedInputStream stream_;
  size_t nodes_ = 0;
  size_t records_ = 0;
};

}  // namespace

bool check_census(std::span<const std::byte> file) {
  return Census(file).count(Message::ModelProto, kMaxMessageDepth);
}

}  // namespace ferrule::onnx
