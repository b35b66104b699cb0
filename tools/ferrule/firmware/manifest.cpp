#include "tools/ferrule/firmware/manifest.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <system_error>

#include "runtime/formats/files.hpp"
#include "runtime/formats/json.hpp"
#include "runtime/formats/message.hpp"
#include "tools/ferrule/firmware/board.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;
using formats::JsonField;

constexpr int64_t kVersion = 1;
constexpr int64_t kMaxBytes = formats::kMaxTensorBytes;

bool is_identifier(std::string_view name) {
  const auto is_part = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(name, is_part);
}

formats::TensorType read_type(const JsonField& field, std::string_view subject) {
  const std::optional<DLDataType> dtype = formats::parse_dtype(field["dtype"].string());
  if (!dtype) field["dtype"].expected("the name of an element type");
  formats::TensorType type{*dtype, field["shape"].integers()};
  type.verify(subject);
  return type;
}

size_t read_index(const JsonField& field, size_t count, std::string_view noun) {
  const auto index = static_cast<size_t>(field.integer());
  if (index >= count) field.expected(text("the number of one of the ", counted(count, noun)));
  return index;
}

class Reader {
 public:
  explicit Reader(std::string_view source) : document_(formats::parse_json(source)) {}

  Manifest read() && {
    if (const int64_t version = root_["version"].integer(); version != kVersion)
      refuse("the manifest has version ", version, ", but this Ferrule reads version ", kVersion);
    manifest_.name = root_["name"].string();
    if (!is_identifier(manifest_.name)) root_["name"].expected("a C identifier");
    manifest_.target = root_["target"].string();
    if (!is_firmware_target(manifest_.target))
      root_["target"].expected("cortex-m4, cortex-m55 or c");
    manifest_.arena_bytes = root_["arena_bytes"].integer(0, kMaxBytes);
    manifest_.weight_bytes = root_["weight_bytes"].integer(0, kMaxBytes);
    manifest_.errors = root_["errors"].strings();
    manifest_.tensors = root_["tensors"].map([&](const JsonField& each) { return tensor(each); });
    manifest_.steps = root_["steps"].map([&](const JsonField& each) { return step(each); });
    manifest_.inputs = ports("inputs");
    manifest_.outputs = ports("outputs");
    return std::move(manifest_);
  }

 private:
  size_t tensor_number(const JsonField& field) const {
    return read_index(field, manifest_.tensors.size(), "tensor");
  }

  Manifest::Range range(const JsonField& field) const {
    const auto arena = static_cast<int64_t>(manifest_.arena_bytes);
    const int64_t offset = field["offset"].integer(0, arena);
    return {static_cast<uint64_t>(offset),
            static_cast<uint64_t>(field["bytes"].integer(0, arena - offset))};
  }

  Manifest::Tensor tensor(const JsonField& field) const {
    Manifest::Tensor tensor{read_type(field, "a tensor")};
    if (!field.has("offset")) return tensor;
    tensor.range = range(field);
    tensor.last = read_index(field["last"], root_["steps"].size(), "step");
    tensor.first = field["first"].integer(0, static_cast<int64_t>(tensor.last));
    if (field.has("rows")) tensor.rows = field["rows"].integer(1);
    return tensor;
  }

  Manifest::Layer layer(const JsonField& field) const {
    return {field["kind"].string(),
            field["function"].string(),
            field["sources"].strings(),
            field["inputs"].map([&](const JsonField& each) { return tensor_number(each); }),
            tensor_number(field["output"]),
            static_cast<uint64_t>(field["weight_bytes"].integer()),
            static_cast<uint64_t>(field["operations"].integer())};
  }

  Manifest::Step step(const JsonField& field) const {
    Manifest::Step step{field["layers"].map([&](const JsonField& each) { return layer(each); })};
    if (step.layers.empty()) field["layers"].expected("a list of at least 1 layer");
    if (field.has("scratch")) step.scratch = range(field["scratch"]);
    return step;
  }

  std::vector<Manifest::Port> ports(const char* key) const {
    const JsonField list = root_[key];
    std::vector<Manifest::Port> ports;
    for (size_t i = 0; i < list.size(); ++i) {
      const JsonField field = list[i];
      const std::string& name = field["name"].string();
      ports.push_back(
          {name, read_type(field, text("'", name, "'")), tensor_number(field["tensor"])});
      if (!field.has("scale")) continue;
      const formats::Json& scale = document_[key][i]["scale"];
      if (!scale.is_number() || std::abs(scale.get<double>()) > std::numeric_limits<float>::max())
        field["scale"].expected("a float32");
      ports.back().quantization = {scale.get<float>(),
                                   field["zero_point"].integer(INT32_MIN, INT32_MAX)};
    }
    return ports;
  }

  const formats::Json document_;
  const JsonField root_{document_, "manifest"};
  Manifest manifest_;
};

}  // namespace

bool is_manifest(std::string_view text) {
  // A name in some other JSON may be either string, but cannot hold both, with their bare quotes.
  const size_t value = text.find(R"("ferrule-firmware")");
  if (value == std::string_view::npos) return false;
  const std::string_view before = text.substr(0, value);
  return before.substr(0, before.find_last_not_of(" \t\r\n:") + 1).ends_with(R"("format")");
}

std::vector<fs::path> list_manifests(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".json" && entry.is_regular_file(ignored) &&
        access(path.c_str(), R_OK) == 0 && is_manifest(MappedFile(path).text())) {
      paths.push_back(path);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

fs::path find_manifest(const fs::path& path) {
  if (!is_directory(path)) return path;
  const std::vector<fs::path> paths = list_manifests(path);
  if (paths.size() == 1) return paths.front();
  std::vector<std::string> names(paths.begin(), paths.end());
  throw Error(fmt::format("{} holds {}; name one by its manifest: {}", path.string(),
                          counted(paths.size(), "model"), fmt::join(names, " or ")));
}

Manifest parse_manifest(std::string_view json) { return Reader(json).read(); }

Manifest read_manifest(const fs::path& path) {
  const MappedFile file(path);
  return in_file(file.name(), [&] { return parse_manifest(file.text()); });
}

Manifest manifest_of(const CompiledModel& model, const std::string& name) {
  return parse_manifest(model.sources.at(name + ".json"));
}

}  // namespace ferrule::cli
