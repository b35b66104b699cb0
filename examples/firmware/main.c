// Reads ten digits with a model that `ferrule compile --emit c --name digits` wrote. Its weights
// are constants, and the arena is all the RAM that it takes besides a little stack.
#include <stdint.h>
#include <stdio.h>

#include "digits.h"

static const struct {
  int digit;
  float pixels[DIGITS_INPUT0_ELEMENTS];
} samples[] = {
#include "samples.inc"
};

__attribute__((aligned(16))) static uint8_t arena[DIGITS_ARENA_BYTES];

int main(void) {
  for (size_t i = 0; i < sizeof samples / sizeof *samples; ++i) {
    float scores[DIGITS_OUTPUT0_ELEMENTS];
    if (digits_run(samples[i].pixels, scores, arena) != 0) return 1;

    int best = 0;
    for (int digit = 1; digit < DIGITS_OUTPUT0_ELEMENTS; ++digit) {
      if (scores[digit] > scores[best]) best = digit;
    }
    printf("%d is read as %d (%d%%)\n", samples[i].digit, best, (int)(scores[best] * 100));
  }
  printf("The model takes %lu bytes of RAM, and has %lu of weights.\n",
         (unsigned long)DIGITS_ARENA_BYTES, (unsigned long)DIGITS_WEIGHT_BYTES);
  return 0;
}
