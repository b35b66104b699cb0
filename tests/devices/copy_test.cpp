// Copies of tensors to, from and within a GPU.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/devices/models.hpp"

namespace ferrule::test {
namespace {

using GpuCopy = GpuTest;
ON_EACH_GPU(GpuCopy);

/// Where a tensor lies in some bytes: with its axes in any order and direction, and with gaps.
struct Layout {
  Layout(std::mt19937& random, const std::vector<int64_t>& shape, int64_t element)
      : strides(shape.size()) {
    std::vector<size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    const bool is_compact = random() % 4 == 0;
    if (!is_compact) std::ranges::shuffle(order, random);
    int64_t elements = 1;
    offset = random() % 9;
    for (const size_t axis : order) {
      const bool is_reversed = !is_compact && random() % 3 == 0;
      strides[axis] = is_reversed ? -elements : elements;
      if (is_reversed) offset += (shape[axis] - 1) * elements * element;
      elements = elements * shape[axis] + (is_compact ? 0 : random() % 2);
    }
    bytes.resize(8 + elements * element);
    std::ranges::generate(bytes, [&] { return static_cast<uint8_t>(random()); });
    size = std::ssize(bytes);
  }

  DLTensor whole() { return tensor_view(bytes.data(), {&size, 1}); }

  DLTensor within(const DLTensor& memory, DLDataType dtype, std::vector<int64_t>& shape) {
    return {memory.data,    memory.device, static_cast<int>(shape.size()), dtype, shape.data(),
            strides.data(), offset};
  }

  std::vector<int64_t> strides;
  uint64_t offset = 0;
  std::vector<uint8_t> bytes;
  int64_t size = 0;
};

TEST_P(GpuCopy, AgreesWithTheHostForAnyStrides) {
  const DLDevice devices[] = {{kDLCPU, 0}, gpu().dlpack(), gpu().dlpack()};
  for (unsigned seed = 0; seed < 120; ++seed) {
    std::mt19937 random(seed);
    const DLDataType dtype{kDLInt, static_cast<uint8_t>(8 << random() % 4), 1};
    std::vector<int64_t> shape(random() % 7);
    for (int64_t& extent : shape) extent = 1 + random() % 3;
    Layout from(random, shape, dtype.bits / 8);
    Layout to(random, shape, dtype.bits / 8);
    const Tensor source = copy_to(from.whole(), devices[random() % 3]);
    const Tensor target = copy_to(to.whole(), devices[random() % 3]);
    copy_into(from.within(source.dlpack(), dtype, shape), to.within(target.dlpack(), dtype, shape));
    copy_into(from.within(from.whole(), dtype, shape), to.within(to.whole(), dtype, shape));
    ASSERT_TRUE(std::ranges::equal(to_host(target).elements<uint8_t>(), to.bytes))
        << "seed " << seed;
  }
}

TEST_P(GpuCopy, CrossesGpusAndRefusesWhatDoesNotFit) {
  const Floats numbers{{2, 3}, {0, 1, 2, 3, 4, 5}};
  const Tensor target = upload(Floats{{2, 3}, Values(6)});
  int64_t by_columns[] = {1, 2};
  DLTensor transposed = target.dlpack();
  transposed.strides = by_columns;
  copy_into(upload(numbers).dlpack(), transposed);
  EXPECT_THAT(read(target), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_EQ(read(copy_to(transposed, {kDLCUDA, 1})), numbers.values);
  EXPECT_REFUSED(copy_into(filled(1), transposed),
                 "float32 [5] cannot be copied to float32 [2, 3]");
  EXPECT_REFUSED(copy_into(target.dlpack(), transposed), "overlaps the source");
  EXPECT_THAT(read(upload(vector_of({}))), testing::IsEmpty());
}

}  // namespace
}  // namespace ferrule::test
