#include "emit/assembly.hpp"

#include "codegen/identifiers.hpp"

namespace ferrule {

std::string symbol_prefix(std::string_view module) {
  // Bytes that C does not allow in a name are spelt in hexadecimal.
  std::string prefix = "ferrule_";
  for (const char c : module) {
    prefix += is_identifier_part(c) ? std::string(1, c)
                                    : fmt::format("_{:02x}", static_cast<unsigned char>(c));
  }
  return prefix + "_";
}

std::string data_directive(formats::Bytes bytes) {
  std::string result = ".ascii \"";
  for (const unsigned char c : text_of(bytes)) {
    if (c >= ' ' && c <= '~' && c != '"' && c != '\\') {
      result += static_cast<char>(c);
    } else {
      result += fmt::format("\\{:03o}", c);
    }
  }
  return result + "\"\n";
}

std::string function_label(std::string_view binding, std::string_view symbol,
                           Architecture architecture) {
  return fmt::format(".text\n.p2align 2\n{0} \"{1}\"\n.type \"{1}\", %function\n{2}\"{1}\":\n",
                     binding, symbol, architecture == Architecture::CortexM ? ".thumb_func\n" : "");
}

}  // namespace ferrule
