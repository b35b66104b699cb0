// Reads the model's memory from memory.bin, calls the model, and writes the memory back for the
// command to judge. On a board, the files are the emulator's.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness.h"

HarnessReport harness_report;

static int load(const char* name, unsigned char* data, size_t bytes) {
  const int file = open(name, O_RDONLY);
  if (file < 0) return 0;
  for (ssize_t count = 0; bytes > 0; data += count, bytes -= (size_t)count) {
    count = read(file, data, bytes);
    if (count <= 0) return 0;
  }
  return close(file) == 0;
}

static int store(const char* name, const unsigned char* data, size_t bytes) {
  const int file = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (file < 0) return 0;
  for (ssize_t count = 0; bytes > 0; data += count, bytes -= (size_t)count) {
    count = write(file, data, bytes);
    if (count <= 0) return 0;
  }
  return close(file) == 0;
}

int main(void) {
  if (!load("memory.bin", harness_memory, harness_memory_bytes)) return EXIT_FAILURE;
  harness_measure();
  const int stored =
      store("memory.bin", harness_memory, harness_memory_bytes) &&
      store("report.bin", (const unsigned char*)&harness_report, sizeof harness_report);
  return stored ? EXIT_SUCCESS : EXIT_FAILURE;
}
