// Moving data that is too large to be held twice.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace ferrule {

/// Visits the bytes in order, a few megabytes at a time.
void for_each_chunk(std::span<const std::byte> bytes,
                    const std::function<void(std::span<const std::byte>)>& visit);

/// Gives the whole pages among these bytes back to the system. They stay allocated, but nothing may
/// read them again.
void discard_pages(std::span<const std::byte> bytes);

}  // namespace ferrule
