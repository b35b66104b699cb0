#include "runtime/formats/mistakes.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/formats/message.hpp"
#include "runtime/formats/tensor_type.hpp"

namespace ferrule::formats {
namespace {

constexpr const char* kCheckpoint =
    "a PyTorch checkpoint; load the model in PyTorch, and save it with torch.onnx.export";
constexpr const char* kPickle = "a Python pickle; load the model in Python, and export it to ONNX";
constexpr const char* kWebPage = "a web page; download the raw file instead";

struct Signature {
  std::string_view magic;
  const char* format;
  uint8_t offset = 0;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {"ORTM", "a model in ONNX Runtime's own format; give the .onnx that it was made from", 4},
    {"PK\3\4",
     "a ZIP archive; unpack it, or if it is a saved model, export that to ONNX or TFLite"},
    {"\x80\2\x8a\x0a\x6c\xfc", kCheckpoint},  // Before PyTorch 1.6, a pickle of this number.
    {"\x80\2", kPickle},
    {"\x80\4", kPickle},
    {"\x80\5", kPickle},
    {"\x89HDF", "an HDF5 file, such as Keras saves; convert the model to TFLite or ONNX"},
    {"\x93NUMPY", "a NumPy array"},
    {"\x1f\x8b", "a gzip archive; unpack it"},
    {"\177ELF", "native code, such as a compiled model"},
    {"GGUF", "a GGUF file; export the original model to ONNX"},
    {"<!", kWebPage},
    {"<html", kWebPage},
    {{"\0\0{\"", 4}, "a safetensors file, which has no graph; export the whole model to ONNX", 6},
    {"{", "JSON text"},
});

const char* foreign_format(std::string_view file) {
  // The name of the archive's first entry.
  if (file.starts_with("PK") && file.substr(0, 512).find("/data.pkl") != std::string_view::npos)
    return kCheckpoint;
  for (const auto& [magic, format, offset] : kSignatures) {
    if (file.size() > offset && file.substr(offset).starts_with(magic)) return format;
  }
  return nullptr;
}

}  // namespace

void refuse_lfs_pointer(std::string_view file, const char* expected) {
  if (file.starts_with("version https://git-lfs"))
    refuse("this is not ", expected, " but a Git LFS pointer; fetch the file with `git lfs pull`");
}

void refuse_foreign(std::string_view file, const char* expected) {
  refuse_lfs_pointer(file, expected);
  if (const char* format = foreign_format(file)) refuse("this is not ", expected, " but ", format);
}

std::string cure_for_dtype(DLDataType given, DLDataType taken) {
  const auto is_byte = [](DLDataType type) { return type.code <= kDLUInt && type.bits == 8; };
  // Between bytes and floats, a plain conversion would run and give nonsense.
  if (given.code == kDLFloat && is_byte(taken))
    return "; a quantised input takes round(value / scale) + zero point";
  if (is_byte(given) && taken.code == kDLFloat)
    return "; convert it, and scale it as the model's training data was";
  if (given.code != taken.code) return "";
  return text("; convert it, as with astype(\"", dtype_name(taken), "\")");
}

std::string cure_for_shape(std::span<const int64_t> given, std::span<const int64_t> taken) {
  std::vector<int64_t> shape(taken.size(), 1);
  const bool lacks_batch = given.size() + 1 == taken.size();
  if (taken.empty() || (given.size() != taken.size() && !lacks_batch)) return "";
  std::ranges::copy_backward(given, shape.end());
  const auto fits = [&](size_t turns) {  // The axes after the batch, rotated to the left.
    for (size_t axis = 1; axis < shape.size(); ++axis) {
      const size_t from = 1 + (axis - 1 + turns) % (shape.size() - 1);
      if (taken[axis] >= 0 && taken[axis] != shape[from]) return false;
    }
    return true;
  };
  if (taken[0] >= 0 && taken[0] != shape[0]) {
    const bool seems_batch = taken[0] == 1 && taken.size() > 1 && fits(0);
    return seems_batch ? "; to run a batch, export the model with its first axis free" : "";
  }
  const char* batch = lacks_batch ? "; add a first axis for the batch" : "";
  if (fits(0)) return batch;
  if (shape.size() < 3) return "";
  const bool has_channels_last = fits(shape.size() - 2);
  if (!has_channels_last && !fits(1)) return "";
  return text(batch,
              has_channels_last
                  ? "; its channels seem to be last, so move them: numpy.moveaxis(x, -1, 1)"
                  : "; its channels seem to be first, so move them: numpy.moveaxis(x, 1, -1)");
}

}  // namespace ferrule::formats
