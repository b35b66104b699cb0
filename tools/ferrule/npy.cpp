#include "tools/ferrule/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <string_view>

#include "runtime/formats/files.hpp"
#include "runtime/formats/mistakes.hpp"
#include "runtime/formats/tensor_type.hpp"

namespace ferrule::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;  // NumPy's own limit.

/// NumPy's letter for each kind of element, and the widths in bytes that it comes in.
struct Kind {
  char letter;
  uint8_t code;
  std::string_view widths;
};
constexpr std::array<Kind, 7> kKinds{{{'b', FERRULE_DTYPE_BOOL, "1"},
                                      {'i', kDLInt, "1248"},
                                      {'u', kDLUInt, "1248"},
                                      {'f', kDLFloat, "248"},
                                      {'c', kDLComplex, "8"},
                                      // What numpy.save writes for the types of ml_dtypes.
                                      {'V', kUnnamedType, "12"},
                                      {'f', kUnnamedType, "1"}}};

/// The kind that an element is written as.
const Kind& kind_of(DLDataType dtype) {
  const uint8_t code = is_unnamed_in_npy(dtype) ? kUnnamedType : dtype.code;
  return *std::ranges::find(kKinds, code, &Kind::code);
}

struct Header {
  DLDataType dtype{};
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::set<std::string_view> keys;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      keys.insert(key);
      if (key == "descr") {
        element_type();
      } else if (key == "fortran_order") {
        header_.fortran_order = accept("True");
        if (!header_.fortran_order) expect("False");
      } else if (key == "shape") {
        sequence("(", ")", [&] { extent(); });
      } else {
        damaged();
      }
    });
    if (keys.size() != 3) damaged();
    return header_;
  }

 private:
  [[noreturn]] static void damaged() { throw Error("the .npy header is damaged"); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged();
  }

  void sequence(std::string_view open, std::string_view close, const auto& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : (expect("'"), "'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void extent() {
    accept("");
    int64_t value = -1;
    const char* end = std::from_chars(rest_.begin(), rest_.end(), value).ptr;
    if (value < 0 || header_.shape.size() == kMaxRank) damaged();
    rest_ = {end, rest_.end()};
    accept("L");  // Python 2 wrote long integers so.
    header_.shape.push_back(value);
  }

  void element_type() {
    if (accept("[")) throw Error("the array holds records, not numbers");
    const std::string_view type = string();
    for (const Kind& kind : kKinds) {
      if (type.size() == 3 && std::string_view("<>|=").find(type[0]) != std::string_view::npos &&
          type[1] == kind.letter && kind.widths.find(type[2]) != std::string_view::npos) {
        header_.dtype = {kind.code, static_cast<uint8_t>((type[2] - '0') * 8), 1};
        header_.big_endian = type[0] == '>';
        return;
      }
    }
    throw Error(
        fmt::format("the array's elements have type '{}', but only booleans, integers, floats "
                    "and complex64 are supported",
                    type));
  }

  std::string_view rest_;
  Header header_;
};

std::string_view take(std::string_view& file, size_t size) {
  if (file.size() < size) throw Error("the file is cut short");
  const std::string_view front = file.substr(0, size);
  file.remove_prefix(size);
  return front;
}

}  // namespace

bool is_unnamed_in_npy(DLDataType dtype) {
  return dtype.bits < 8 || std::ranges::count(kKinds, dtype.code, &Kind::code) == 0;
}

DLTensor HostArray::view() const {
  DLTensor tensor = tensor_view(reinterpret_cast<const uint8_t*>(data.data()), shape);
  tensor.dtype = dtype;
  tensor.strides = strides.empty() ? nullptr : const_cast<int64_t*>(strides.data());
  return tensor;
}

Tensor to_tensor(HostArray array) {
  struct Owner {
    HostArray array;
    DLManagedTensor tensor{array.view(), this, [](DLManagedTensor* self) {
                             delete static_cast<Owner*>(self->manager_ctx);
                           }};
  };
  return Tensor(&(new Owner{std::move(array)})->tensor);
}

HostArray parse_npy(std::string_view file) {
  formats::refuse_lfs_pointer(file, "an .npy file");
  if (file.starts_with("PK")) throw Error("this is an .npz archive; save each input as an .npy");
  if (!file.starts_with(kMagic)) throw Error("this is not an .npy file, as numpy.save writes them");
  take(file, kMagic.size());
  const int version = static_cast<uint8_t>(take(file, 2)[0]);
  if (version < 1 || version > 3) {
    throw Error(fmt::format("version {} of the .npy format is not supported", version));
  }
  uint32_t header_size = 0;
  std::ranges::copy(take(file, version == 1 ? 2 : 4), reinterpret_cast<char*>(&header_size));
  const Header header = HeaderParser(take(file, header_size)).parse();

  HostArray array{.dtype = header.dtype, .shape = header.shape};
  const int64_t width = header.dtype.bits / 8;
  int64_t size = width;
  for (const int64_t extent : header.shape) {
    if (header.fortran_order) array.strides.push_back(size / width);
    if (__builtin_mul_overflow(size, extent, &size)) throw Error("the array is too large");
  }
  const auto data = bytes_of(take(file, size));
  array.data.assign(data.begin(), data.end());
  if (header.big_endian) {
    const int64_t part = header.dtype.code == kDLComplex ? width / 2 : width;
    for (auto at = array.data.begin(); at != array.data.end(); at += part) {
      std::reverse(at, at + part);
    }
  }
  return array;
}

HostArray read_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return parse_npy(file.text());
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

std::string npy_header(DLDataType dtype, std::span<const int64_t> shape, bool fortran_order) {
  if (dtype.lanes != 1) {
    throw Error(fmt::format("NumPy's files cannot hold {}", formats::dtype_name(dtype)));
  }
  const int width = (dtype.bits + 7) / 8;
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': {}, 'shape': ({}{})}}",
                                 width == 1 ? '|' : '<', kind_of(dtype).letter, width,
                                 fortran_order ? "True" : "False", fmt::join(shape, ", "),
                                 shape.size() == 1 ? "," : "");
  // The magic, the version, the length, the text and a newline fill a multiple of 64 bytes.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ') += '\n';
  return fmt::format("{}{}{}{}{}{}", kMagic, '\1', '\0', static_cast<char>(text.size() & 0xff),
                     static_cast<char>(text.size() >> 8), text);
}

}  // namespace ferrule::cli
