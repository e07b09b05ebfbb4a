#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "motion.h"

static const struct driver *const drivers[] = {&loopback_driver, &pca9685_driver};

static const char usage[] =
    "Usage: takt-robot --driver loopback|pca9685 [OPTION VALUE]...\n"
    "  --device PATH|NAME     /dev/i2c-N, or the start of the I2C adapter's name\n"
    "  --address N            the chip's address [0x40]\n"
    "  --limit JOINT:MIN:MAX  the degrees that a joint, 1 to 6, may reach [-90 to 90]\n"
    "  --speed-deg-s N        the highest speed, 1 to 1000 [60]\n"
    "  --hold-after-ms N      stop a move this long after its last command, 50 to 60000 [100]\n"
    "  --cycle-ms N           1 to 20 [1]\n"
    "  --priority N           FIFO, 2 to 99 [80]; 0 for trials: not real-time, no locked memory\n"
    "  --channel-file PATH    a file in place of the guest's channel\n"
    "  --health-file PATH     a file in place of its health memory\n";

static _Noreturn void refuse(const char *name, const char *value) {
  fprintf(stderr, "takt-robot: cannot use '%s %s'\n%s", name, value, usage);
  exit(EXIT_UNUSABLE);
}

static uint32_t number(const char *name, const char *value, long least, long most) {
  char *end;
  long found = strtol(value, &end, strncmp(value, "0x", 2) == 0 ? 16 : 10);
  if (end == value || *end || found < least || found > most)
    refuse(name, value);
  return (uint32_t)found;
}

static int32_t to_mdeg(double degrees) {
  return (int32_t)(degrees * 1000 + (degrees < 0 ? -0.5 : 0.5));
}

static void read_limit(struct limits *limits, const char *name, const char *value) {
  const double most = MAX_ANGLE_MDEG / 1000.0;
  double min, max;
  int joint;
  char rest;
  /* Put so that a NaN fails. */
  if (sscanf(value, "%1d:%lf:%lf%c", &joint, &min, &max, &rest) != 3 || joint < 1 ||
      joint > JOINTS || !(-most <= min && min <= max && max <= most))
    refuse(name, value);
  limits->min_mdeg[joint - 1] = to_mdeg(min);
  limits->max_mdeg[joint - 1] = to_mdeg(max);
}

static const struct driver *driver_named(const char *name, const char *value) {
  for (size_t index = 0; index < sizeof drivers / sizeof *drivers; index++)
    if (strcmp(drivers[index]->name, value) == 0)
      return drivers[index];
  refuse(name, value);
}

struct options read_options(int count, char *const *words) {
  struct options options = {
      .address = 0x40,
      .cycle_ms = 1,
      .priority = 80,
      .limits = {.speed_deg_s = 60, .hold_after_ms = 100},
  };
  for (int joint = 0; joint < JOINTS; joint++) {
    options.limits.min_mdeg[joint] = -MAX_ANGLE_MDEG;
    options.limits.max_mdeg[joint] = MAX_ANGLE_MDEG;
  }
  for (int at = 1; at < count; at += 2) {
    const char *name = words[at], *value = at + 1 < count ? words[at + 1] : "";
    if (strcmp(name, "--help") == 0) {
      fputs(usage, stdout);
      exit(EXIT_SUCCESS);
    } else if (strcmp(name, "--driver") == 0)
      options.driver = driver_named(name, value);
    else if (strcmp(name, "--device") == 0)
      options.device = value;
    else if (strcmp(name, "--address") == 0)
      options.address = number(name, value, 0x08, 0x77);
    else if (strcmp(name, "--limit") == 0)
      read_limit(&options.limits, name, value);
    else if (strcmp(name, "--speed-deg-s") == 0)
      options.limits.speed_deg_s = number(name, value, 1, 1000);
    else if (strcmp(name, "--hold-after-ms") == 0)
      options.limits.hold_after_ms = number(name, value, 50, 60000);
    else if (strcmp(name, "--cycle-ms") == 0)
      options.cycle_ms = number(name, value, 1, FRAME_MS);
    else if (strcmp(name, "--priority") == 0)
      options.priority = strcmp(value, "0") == 0 ? 0 : number(name, value, 2, 99);
    else if (strcmp(name, "--channel-file") == 0)
      options.channel_file = value;
    else if (strcmp(name, "--health-file") == 0)
      options.health_file = value;
    else
      refuse(name, value);
  }
  if (!options.driver)
    refuse("--driver", "");
  return options;
}
