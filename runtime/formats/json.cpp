#include "runtime/formats/json.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <utility>

#include "runtime/formats/message.hpp"
#include "runtime/formats/mistakes.hpp"

namespace ferrule::formats {
namespace {

constexpr size_t kMaxJsonValues = size_t{1} << 25;

/// Refuses a text past a limit before any memory is spent on it. Its syntax is left to the parser.
void check_shape(std::string_view source) {
  std::array<size_t, kMaxJsonDepth + 1> keys{};
  size_t depth = 0;
  size_t values = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < source.size(); ++i) {
    const char c = source[i];
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (depth == kMaxJsonDepth) refuse("the JSON nests deeper than ", kMaxJsonDepth, " levels");
      keys[++depth] = 0;
      ++values;
    } else if (c == ']' || c == '}') {
      if (depth > 0) --depth;
    } else if (c == ':' && ++keys[depth] > kMaxJsonKeys) {
      refuse("a JSON object has more than ", kMaxJsonKeys, " keys");
    } else if (c == ',' && ++values > kMaxJsonValues) {
      refuse("the JSON has more than ", kMaxJsonValues, " values");
    }
  }
}

/// The library allocates to destroy a container that has items, which aborts if memory has run out.
void empty_out(Json& value) noexcept {
  if (auto* list = value.get_ptr<Json::array_t*>()) {
    for (; !list->empty(); list->pop_back()) empty_out(list->back());
  } else if (auto* object = value.get_ptr<Json::object_t*>()) {
    for (; !object->empty(); object->pop_back()) empty_out(object->back().second);
  }
}

/// Builds a document from the parser's events. Its cost is quadratic in an object's keys, since it
/// keeps their order. The library's own builders take 9 kB more code.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(Json& document) : next_(&document) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }  // Text has none.

  bool start_object(size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    next_ = &(*open_.back()->get_ptr<Json::object_t*>())[name];
    return true;
  }

  /// The message starts with the library's own name for the error, and may quote a whole token.
  [[noreturn]] static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                                       const Json::exception& error) {
    const std::string_view message = error.what();
    refuse("invalid JSON: ", message.substr(message.find("] ") + 2, 200));
  }

 private:
  bool add(Json value) {
    auto* list = open_.empty() ? nullptr : open_.back()->get_ptr<Json::array_t*>();
    if (list != nullptr) next_ = &list->emplace_back();
    next_->swap(value);
    return true;
  }

  bool open(Json::value_t type) {
    add(type);
    open_.push_back(next_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Json*> open_;
  Json* next_;  ///< Where the next value goes, unless it is an item of a list.
};

/// The bytes at the front that are a character of UTF-8 or the start of one, and whether all of it
/// is there. There is at least one.
std::pair<size_t, bool> first_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) return {1, lead < 0x80};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates, and what is past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    const uint8_t next = i < bytes.size() ? bytes[i] : 0;
    if (next < low || next > high) return {i, false};
  }
  return {length, true};
}

}  // namespace

void check_json_size(std::string_view source) {
  if (source.size() > kMaxJsonBytes)
    refuse("the JSON has ", source.size(), " bytes, but the limit is ", kMaxJsonBytes);
}

Json parse_json(std::string_view source) {
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF")) {
    refuse("the JSON is in UTF-16; save it as UTF-8");
  }
  refuse_lfs_pointer(source, "JSON");
  check_json_size(source);
  check_shape(source);
  Json document;
  DocumentBuilder builder(document);
  try {
    Json::sax_parse(source, &builder);
  } catch (...) {
    empty_out(document);
    throw;
  }
  return document;
}

std::string json_string(std::string_view value) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result = "\"";
  for (const char c : valid_utf8(value)) {
    if (const size_t found = kEscaped.find(c); found != std::string_view::npos) {
      result += {'\\', kLetters[found]};
    } else if (static_cast<unsigned char>(c) < ' ') {
      result += {'\\', 'u', '0', '0', kDigits[c / 16], kDigits[c % 16]};
    } else {
      result += c;
    }
  }
  return result += '"';
}

std::string valid_utf8(std::string_view value) {
  std::string result;
  while (!value.empty()) {
    const auto [length, is_whole] = first_character(value);
    result += is_whole ? value.substr(0, length) : "\xEF\xBF\xBD";
    value.remove_prefix(length);
  }
  return result;
}

bool JsonField::has(std::string_view key) const {
  if (!value_->is_object()) expected("an object");
  return value_->contains(key);
}

JsonField JsonField::operator[](std::string_view key) const {
  if (!has(key)) refuse(path(), " has no \"", key, "\"");
  const auto item = value_->find(key);
  return {item.value(), *this, item.key(), 0};
}

std::vector<std::string> JsonField::keys() const {
  if (!value_->is_object()) expected("an object");
  std::vector<std::string> result;
  for (auto item = value_->begin(); item != value_->end(); ++item) result.push_back(item.key());
  return result;
}

size_t JsonField::size() const {
  if (!value_->is_array()) expected("a list");
  return value_->size();
}

JsonField JsonField::operator[](size_t index) const {
  if (index >= size()) expected(text("a list of at least ", counted(index + 1, "item")));
  return {(*value_)[index], *this, {}, index};
}

const std::string& JsonField::string() const {
  if (!value_->is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

int64_t JsonField::integer(int64_t low, int64_t high) const {
  if (!value_->is_number_integer()) expected("an integer");
  const auto result = value_->get<int64_t>();
  if (result < low || result > high || (value_->is_number_unsigned() && result < 0)) {
    expected(text("from ", low, " to ", high, ", not ",
                  value_->is_number_unsigned() ? text(value_->get<uint64_t>()) : text(result)));
  }
  return result;
}

std::vector<int64_t> JsonField::integers(int64_t low, int64_t high) const {
  return map([&](const JsonField& item) { return item.integer(low, high); });
}

std::vector<std::string> JsonField::strings() const {
  return map([](const JsonField& item) { return item.string(); });
}

void JsonField::expected(std::string_view what) const { refuse(path(), " should be ", what); }

std::string JsonField::path() const {
  if (parent_ == nullptr) return std::string(key_);
  if (key_.empty()) return text(parent_->path(), "[", index_, "]");
  return text(parent_->path(), ".", key_);
}

}  // namespace ferrule::formats
