/* Where the pulses go. A vendor's fieldbus driver plugs in here, and in options.c's list. */
#ifndef ROBOT_DRIVER_H
#define ROBOT_DRIVER_H

#include <stdbool.h>

#include "protocol.h"

/* Each function returns 0 or a negative errno. After an error the controller calls none again, and
 * exits. A pulse of 0 ns is no pulse. */
struct driver {
  /* What --driver chooses it by. */
  const char *name;
  /* Whether `write` and `check` are bounded and stay out of Linux, as stores to mapped memory and
   * RTDM calls do. Then the cycle calls them itself; otherwise another thread does. */
  bool is_real_time;
  /* Must change no output. Fills in the pulses that the hardware is sending, if it can tell. */
  int (*open)(const char *device, unsigned address, uint32_t pulse_ns[JOINTS]);
  /* Returns when the hardware has all six. It must repeat them until the next call, which
   * comes only when there is something new. */
  int (*write)(const uint32_t pulse_ns[JOINTS]);
  /* Whether the hardware is still there and has not been reset. NULL if it cannot tell. It is
   * called every 100 ms, and before a new pose is reported as reached. */
  int (*check)(void);
};

extern const struct driver loopback_driver, pca9685_driver;

#endif
