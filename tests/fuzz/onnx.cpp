// ONNX models. Most changes are made to one field, with the lengths around it kept right, since
// others seldom get past protobuf's parser.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "import/onnx/import.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/process.hpp"
#include "tests/fuzz/imported.hpp"

namespace ferrule::fuzz {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

struct Field {
  uint32_t tag = 0;
  std::string value;  ///< Without its length, if it has one.

  bool is(Wire::WireType type) const { return Wire::GetTagWireType(tag) == type; }
};

std::string varint(uint64_t value) {
  std::array<uint8_t, 10> bytes{};
  return {bytes.data(),
          google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data())};
}

/// Empty unless the bytes are a message. Text may pass for one, which does no harm.
std::vector<Field> split(const std::string& message) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(message.data()),
                                                static_cast<int>(message.size()));
  std::vector<Field> fields;
  while (stream.CurrentPosition() < message.size()) {
    Field& field = fields.emplace_back(Field{stream.ReadTag()});
    const int start = stream.CurrentPosition();
    if (field.is(Wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!Wire::ReadBytes(&stream, &field.value)) return {};
    } else {
      if (!Wire::SkipField(&stream, field.tag)) return {};
      field.value = message.substr(start, stream.CurrentPosition() - start);
    }
  }
  return fields;
}

std::string join(const std::vector<Field>& fields) {
  std::string message;
  for (const Field& field : fields) {
    message += varint(field.tag);
    if (field.is(Wire::WIRETYPE_LENGTH_DELIMITED)) message += varint(field.value.size());
    message += field.value;
  }
  return message;
}

void mutate_bytes(std::string& bytes, size_t growth) {
  const size_t size = bytes.size();
  bytes.resize(size + growth);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  if (growth == 0) bytes.resize(size);
}

int64_t telling_number(std::minstd_rand& random) {
  if (random() % 4 != 0) return static_cast<int64_t>(random() % 28) - 4;
  const uint64_t near_power = (uint64_t{1} << random() % 64) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 2 == 0 ? near_power : -near_power);
}

/// A field that an earlier model had at the same path of tags, such as an operator or an attribute.
Field borrow(const Field& field, const std::string& path) {
  static std::map<std::string, Field> seen;
  return std::exchange(seen.try_emplace(path + varint(field.tag), field).first->second, field);
}

void mutate(std::string& message, std::minstd_rand& random, const std::string& path = "") {
  std::vector<Field> fields = split(message);
  if (fields.empty()) return mutate_bytes(message, random() % 2 == 0 ? 0 : 8);
  // The larger of two, so that the graph is reached more often than the producer's name.
  const auto field = std::ranges::max(fields.begin() + random() % std::ssize(fields),
                                      fields.begin() + random() % std::ssize(fields), {},
                                      [](auto each) { return each->value.size(); });
  if (const unsigned choice = random() % 32; choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(field, Field(*field));
  } else if (choice == 2) {
    fields.insert(field, borrow(*field, path));
  } else if (choice <= 5) {
    *field = borrow(*field, path);
  } else if (field->is(Wire::WIRETYPE_VARINT)) {
    field->value = varint(telling_number(random));
  } else if (field->is(Wire::WIRETYPE_LENGTH_DELIMITED)) {
    mutate(field->value, random, path + varint(field->tag));
  } else {
    mutate_bytes(field->value, 0);
  }
  message = join(fields);
}

}  // namespace

void test(std::span<const std::byte> input) {
  static const TemporaryFolder folder;  // For external data.
  static const ImportOptions options = [] {
    write_file(folder.path() / "data", std::string(4096, '\1'));
    return ImportOptions{.path = folder.path() / "model.onnx"};
  }();
  if (unless_refused([&] { return describe_onnx(input); }))
    test_import([&] { return import_onnx(input, options); });
}

}  // namespace ferrule::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  std::string model(data, data + size);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, room);
  ferrule::fuzz::mutate(model, random);
  if (model.size() > room) return size;
  std::ranges::copy(model, data);
  return model.size();
}
