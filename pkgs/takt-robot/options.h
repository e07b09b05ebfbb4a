#ifndef ROBOT_OPTIONS_H
#define ROBOT_OPTIONS_H

#include "driver.h"

/* As for takt itself: it could not run. */
#define EXIT_UNUSABLE 2

struct options {
  const struct driver *driver;
  const char *device, *channel_file, *health_file;
  uint32_t address, cycle_ms, priority;
  struct limits limits;
};

/* Exits with a message if the command line is wrong. */
struct options read_options(int count, char *const *words);

#endif
