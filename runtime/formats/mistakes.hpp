// The commonest mistakes in what users give, recognised so that a message can name the cure.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ferrule::formats {

/// Refuses what Git leaves in place of a file that it has not fetched. `expected` is what the file
/// should have been, such as "an ONNX model".
void refuse_lfs_pointer(std::string_view file, const char* expected);

/// Likewise refuses any of the files that pass for source models, such as a PyTorch checkpoint.
void refuse_foreign(std::string_view file, const char* expected);

// Each of these is a clause to end a message with, such as "; add a first axis…", or is empty.

std::string cure_for_dtype(DLDataType given, DLDataType taken);

/// A negative extent in `taken` is free.
std::string cure_for_shape(std::span<const int64_t> given, std::span<const int64_t> taken);

}  // namespace ferrule::formats
