/* Keeps the cycle in step with the first slave that has a clock. SPDX-License-Identifier: MIT */
#ifndef BUS_CLOCK_H
#define BUS_CLOCK_H

#include <stdint.h>

/* What to add to the next cycle's start. By the bus' clock, the last frame passed at `passed_ns`,
 * of which a slave tells 32 bits, and its cycle began at `began_ns`. */
static inline int64_t bus_clock_correction_ns(uint32_t passed_ns, uint64_t began_ns,
                                              int64_t cycle_ns) {
  /* A thousandth is ten times what two crystals differ by, and too little for a slave to mind. */
  const int64_t most_ns = cycle_ns / 1000;
  int64_t late_ns = (int32_t)(passed_ns - (uint32_t)began_ns) % cycle_ns;
  /* Toward the nearest start of a cycle. */
  late_ns -= 2 * late_ns / cycle_ns * cycle_ns;
  /* A sixteenth at a time, so that the jitter of one frame hardly moves the next. */
  late_ns /= 16;
  if (late_ns > most_ns)
    return -most_ns;
  return late_ns < -most_ns ? most_ns : -late_ns;
}

#endif
