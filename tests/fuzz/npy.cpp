// NumPy's files. One that is accepted has all its elements, and survives being written.
#include "tools/ferrule/npy.hpp"

#include "runtime/formats/files.hpp"
#include "runtime/formats/tensor_type.hpp"
#include "tests/fuzz/fuzz.hpp"

void ferrule::fuzz::test(std::span<const std::byte> input) {
  const auto array = unless_refused([&] { return cli::parse_npy(text_of(input)); });
  if (!array) return;
  require(array->data.size() == formats::TensorType{array->dtype, array->shape}.bytes());
  const cli::HostArray again =
      cli::parse_npy(cli::npy_header(array->dtype, array->shape, !array->strides.empty())
                         .append(text_of(array->data)));
  require(again.shape == array->shape && again.strides == array->strides &&
          again.data == array->data);
}
