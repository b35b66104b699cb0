// Runs a model that was compiled to C, on a host or on an emulated board. It reads the inputs from
// inputs.bin and writes the outputs to outputs.bin, each after the one before. Its status is the
// model's. The test that builds it defines:
//
//   BUFFERS   for each input, each output and the arena: {bytes, alignment}
//   INPUTS    how many of those are inputs
//   RUN       the call, on at[0], at[1] and so on
//   POOL      on a board, the address of free memory
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef BUFFERS  // For the linter.
#define BUFFERS {1, 1}
#define INPUTS 0
#define RUN 0
#endif

// The sanitizer sees reads as well, if a buffer ends where its allocation does.
#ifdef __SANITIZE_ADDRESS__
enum { kGuardBytes = 0 };
#else
enum { kGuardBytes = 64 };
#endif

enum { kGuard = 0xa5, kBroken = 100 };

static const struct {
  size_t bytes;
  size_t alignment;
} buffers[] = {BUFFERS};

enum { kBuffers = sizeof buffers / sizeof *buffers };

static void check(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  exit(kBroken);
}

#ifdef POOL
// The C library's own gives up if the stack is below the heap, as it is on one of the boards.
void* _sbrk(ptrdiff_t bytes) {
  static char* next = (char*)POOL;
  next += bytes;
  return next - bytes;
}
#endif

// The buffer is no better aligned than it must be.
static unsigned char* guarded(size_t bytes, size_t alignment) {
  const size_t before = kGuardBytes + alignment;
  unsigned char* start = malloc(before + bytes + kGuardBytes + (kGuardBytes > 0 ? 16 : 0));
  start += -(uintptr_t)start % 16;
  memset(start, kGuard, before + bytes + kGuardBytes);
  return start + before;
}

int main(void) {
  static void* at[kBuffers];
  FILE* inputs = fopen("inputs.bin", "rb");
  for (int i = 0; i < kBuffers; ++i) {
    at[i] = guarded(buffers[i].bytes, buffers[i].alignment);
    check(i >= INPUTS || fread(at[i], 1, buffers[i].bytes, inputs) == buffers[i].bytes, "no input");
  }
  const int status = RUN;

  check(fseek(inputs, 0, SEEK_SET) == 0, "no input");
  FILE* outputs = fopen("outputs.bin", "wb");
  for (int i = 0; i < kBuffers; ++i) {
    const unsigned char* data = at[i];
    for (int k = 0; k < kGuardBytes; ++k)
      check(data[-1 - k] == kGuard && data[buffers[i].bytes + k] == kGuard, "a guard has changed");
    for (size_t k = 0; i < INPUTS && k < buffers[i].bytes; ++k)
      check(data[k] == fgetc(inputs), "an input has changed");
    if (i >= INPUTS && i + 1 < kBuffers) fwrite(data, 1, buffers[i].bytes, outputs);
  }
  fclose(outputs);
  return status;
}
