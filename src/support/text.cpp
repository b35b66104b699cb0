#include "support/text.hpp"

#include <algorithm>
#include <locale>
#include <string>

namespace ferrule {

bool is_text(std::string_view bytes) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const std::u8string encoded(bytes.begin(), bytes.end());
  std::u32string decoded(bytes.size(), U' ');
  std::mbstate_t state{};
  const char8_t* read = nullptr;
  char32_t* written = nullptr;
  const auto outcome = std::use_facet<Decoder>(std::locale::classic())
                           .in(state, encoded.data(), encoded.data() + encoded.size(), read,
                               decoded.data(), decoded.data() + decoded.size(), written);
  // The decoder lets surrogates through.
  return outcome == Decoder::ok && std::ranges::none_of(decoded, [](char32_t code) {
           return code == 0 || (code >= 0xD800 && code <= 0xDFFF);
         });
}

}  // namespace ferrule
