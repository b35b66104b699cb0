// The host's C library starts the program, and its kernel reports faults.
#include "harness.h"

void harness_measure(void) { harness_report.status = harness_call(); }
