// The program in which `ferrule run` and `ferrule bench` call a model's C. The command carries the
// text of this folder, and builds it with each model.
#ifndef FERRULE_HARNESS_H
#define FERRULE_HARNESS_H

#include <stddef.h>
#include <stdint.h>

enum { kCalibrationInstructions = 1000000, kMaxSamples = 16384 };

/// What the program writes to report.bin. All but the status is zero on the host.
typedef struct {
  int32_t status;              ///< What the model returned.
  uint32_t ticks;              ///< Of the board's counter, while the model ran.
  uint32_t calibration_ticks;  ///< The same for a loop of kCalibrationInstructions.
  uint32_t stack_bytes;        ///< How far below its caller's frame the model wrote.
  /// With HARNESS_PROFILE, a second call is interrupted at even intervals, at these addresses.
  uint32_t sample_count;
  uint32_t samples[kMaxSamples];
} HarnessReport;

// The command writes call.c, which defines these.

/// The inputs, the outputs and the arena, with guards between them.
extern unsigned char harness_memory[];
extern const size_t harness_memory_bytes;
int harness_call(void);

/// Calls the model, and fills harness_report. board.c and host.c each define it.
void harness_measure(void);
extern HarnessReport harness_report;

#endif
