#include "import/onnx/external_data.hpp"

#include <ferrule_onnx.pb.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "runtime/formats/message.hpp"
#include "runtime/formats/mistakes.hpp"
#include "support/pages.hpp"
#include "support/text.hpp"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

/// Tensors may share their bytes, but each gets a copy. So that a small model cannot multiply a
/// file without end, all that is read is at most this many times the files, and a little more.
constexpr uint64_t kMaxReadings = 8;
constexpr uint64_t kFreeBytes = 64 << 20;

uint64_t parse_count(const proto::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("its external data has the {} {:?}, which is not a number of bytes", entry.key(), text);
  }
  return value;
}

fs::path with_links_followed(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::weakly_canonical(path, error);
  if (error) fail("its external data cannot be read: {}: {}", path.string(), error.message());
  return real;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

Array ExternalData::read(const proto::TensorProto& tensor, DType dtype, const Extents& shape) {
  const std::span<const std::byte> bytes = find(tensor, element_count(shape) * size_of(dtype));
  const Array array(dtype, shape);
  // The pages that have been copied leave the process, so that it never holds the data twice.
  for_each_chunk(bytes, [&](std::span<const std::byte> chunk) {
    std::ranges::copy(chunk, array.bytes().begin() + (chunk.data() - bytes.data()));
    file_.value().evict();
  });
  return array;
}

std::span<const std::byte> ExternalData::find(const proto::TensorProto& tensor, uint64_t size) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry);
    if (entry.key() == "length") length = parse_count(entry);
  }
  if (length != size) fail("its external data has {} bytes, but its shape needs {}", length, size);

  const std::span<const std::byte> bytes = open(location).bytes();
  // A pointer is long enough to pass for a small tensor.
  in_file(fmt::format("its external data '{}'", location),
          [&] { formats::refuse_lfs_pointer(text_of(bytes), "a tensor"); });
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail("its external data '{}' is cut short: the file has {} bytes, but {} are needed at {}",
         location, bytes.size(), size, offset);
  }
  if (size > allowance_) {
    fail(
        "its external data '{}' is shared by too many tensors: the limit is {} times the files' "
        "size",
        location, kMaxReadings);
  }
  allowance_ -= size;
  return bytes.subspan(offset, size);
}

const MappedFile& ExternalData::open(const std::string& location) {
  if (location.empty() || !is_text(location)) fail("its external data names no file");
  if (file_ && location == location_) return *file_;
  if (!model_) {
    fail(
        "its data is in the file '{}', which a model in memory cannot locate; give the model's "
        "path",
        location);
  }
  const fs::path name = fs::path(location).lexically_normal();
  if (name.is_absolute() || *name.begin() == "..")
    fail("its external data '{}' is outside the model's folder", location);
  // In a cache such as Hugging Face's, the model and its data are links into one other folder.
  const fs::path path = model_->parent_path() / name;
  const fs::path real = with_links_followed(path);
  if (!is_within(real, with_links_followed(model_->parent_path())) &&
      !is_within(real, with_links_followed(*model_).parent_path())) {
    fail("its external data '{}' is outside the model's folder: a link leads to {}", location,
         real.string());
  }
  try {
    file_.emplace(real);
  } catch (const Error& error) {
    fail("its external data cannot be read: {}", error.what());
  }
  if (files_.empty()) allowance_ = kFreeBytes;
  if (real_files_.insert(real).second) allowance_ += kMaxReadings * file_->bytes().size();
  location_ = location;
  files_.insert(path);
  return *file_;
}

}  // namespace ferrule::onnx
