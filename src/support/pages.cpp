#include "support/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

namespace ferrule {

void for_each_chunk(std::span<const std::byte> bytes,
                    const std::function<void(std::span<const std::byte>)>& visit) {
  constexpr size_t kChunkBytes = 16 << 20;
  for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes)
    visit(bytes.subspan(offset, std::min(kChunkBytes, bytes.size() - offset)));
}

void discard_pages(std::span<const std::byte> bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  void* first = const_cast<std::byte*>(bytes.data());
  size_t size = bytes.size();
  if (std::align(page, page, first, size) != nullptr)
    madvise(first, size / page * page, MADV_DONTNEED);
}

}  // namespace ferrule
