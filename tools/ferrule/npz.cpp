#include "tools/ferrule/npz.hpp"

#include <fmt/core.h>
#include <minizip/zip.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string_view>

#include "runtime/formats/files.hpp"
#include "tools/ferrule/npy.hpp"

namespace ferrule::cli {

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  // The archive is built in memory, so that the real file can be replaced in one step.
  const MappedFile scratch = MappedFile::in_memory({}, path.string());
  const std::string scratch_path = fmt::format("/proc/self/fd/{}", scratch.descriptor());
  const auto close = [](zipFile archive) { return zipClose(archive, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(
      zipOpen64(scratch_path.c_str(), APPEND_STATUS_CREATE));
  const auto check = [&](bool succeeded) {
    if (!succeeded)
      throw Error(
          fmt::format("cannot write {}: the results do not fit in an archive", path.string()));
  };
  const auto append = [&](std::span<const std::byte> bytes) {
    constexpr size_t kChunk = 1 << 30;
    for (size_t done = 0; done < bytes.size(); done += kChunk)
      check(zipWriteInFileInZip(archive.get(), &bytes[done],
                                std::min(kChunk, bytes.size() - done)) == ZIP_OK);
  };

  std::set<std::string_view> names;
  for (const auto& [name, tensor, fortran_order] : tensors) {
    if (!names.insert(name).second) continue;
    constexpr int kNameIsUtf8 = 1 << 11;
    const zip_fileinfo undated{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    check(zipOpenNewFileInZip4_64(archive.get(), (name + ".npy").c_str(), &undated, nullptr, 0,
                                  nullptr, 0, nullptr, /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0,
                                  kNameIsUtf8, /*zip64=*/1) == ZIP_OK);
    append(bytes_of(npy_header(tensor.dtype(), tensor.shape(), fortran_order)));
    append(tensor.bytes());
    check(zipCloseFileInZip(archive.get()) == ZIP_OK);
  }
  check(close(archive.release()) == ZIP_OK);
  write_file(path, MappedFile(scratch_path).bytes());
}

}  // namespace ferrule::cli
