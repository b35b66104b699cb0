#include "codegen/c/source.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ferrule::c_backend {

void Source::line_at(size_t depth, const std::string& text) {
  blocks_.at(depth).append((depth + 1) * 2, ' ') += text + '\n';
}

std::string Source::nested(const Body& body) {
  blocks_.emplace_back();
  body();
  const std::string text = std::move(blocks_.back());
  blocks_.pop_back();
  return fmt::format("{{\n{}{:{}}}}", text, "", blocks_.size() * 2);
}

void Source::block(const std::string& heading, const Body& body, const Body& otherwise) {
  const std::string first = nested(body);
  line("{} {}{}", heading, first, otherwise ? " else " + nested(otherwise) : "");
}

std::string type_name(DType dtype) {
  if (dtype == DType::Bool) return "bool";
  return std::string(short_name_of(is_storage_only(dtype) ? bits_type(dtype) : dtype));
}

std::string stored_type_name(DType dtype, int lanes) {
  const std::string element = type_name(dtype == DType::Bool ? DType::U8 : dtype);
  return lanes == 1 ? element : fmt::format("{}x{}", element, lanes);
}

std::string literal(Scalar value) {
  if (is_storage_only(value.dtype()))
    value = apply(Op::Bitcast, bits_type(value.dtype()), {&value, 1});
  const double real = value.as_real();
  const auto single = static_cast<float>(real);
  switch (value.dtype()) {
    case DType::Bool: return value.as_integer() != 0 ? "true" : "false";
    case DType::F32:
      return std::isfinite(real)
                 ? fmt::format("({:#}f)", single)
                 : fmt::format("f32_of_bits({:#x}u)", std::bit_cast<uint32_t>(single));
    case DType::F64:
      return std::isfinite(real)
                 ? fmt::format("({:#})", real)
                 : fmt::format("f64_of_bits({:#x}ul)", std::bit_cast<uint64_t>(real));
    default:
      // The lowest integer has no negation, so it cannot be written as one.
      if (value.as_integer() == INT64_MIN)
        return fmt::format("(({})0x8000000000000000ul)", type_name(value.dtype()));
      return fmt::format("(({}){})", type_name(value.dtype()), value.as_integer());
  }
}

size_t add_complaint(std::vector<std::string>& complaints, const std::string& complaint) {
  const size_t position = std::ranges::find(complaints, complaint) - complaints.begin();
  if (position == complaints.size()) complaints.push_back(complaint);
  return position;
}

}  // namespace ferrule::c_backend
