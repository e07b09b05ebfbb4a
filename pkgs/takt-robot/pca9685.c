/* NXP's PCA9685 on Linux' I2C: joints 1 to 6 are its outputs 0 to 5. Every access is an ordinary
 * Linux call that sleeps for milliseconds, so this driver is not real-time. The chip must be the
 * controller's alone, since all its outputs share the mode and the prescaler that this sets. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/i2c-dev.h>
#include <linux/i2c.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"
#include "motion.h"

enum { MODE1 = 0x00, MODE2 = 0x01, FIRST_OUTPUT = 0x06, PRE_SCALE = 0xfe };
enum { MODE1_SLEEP = 0x10, MODE1_AUTO_INCREMENT = 0x20, MODE2_TOTEM_POLE = 0x04 };
/* An output has four registers: the counts at which it goes on and off, low byte first. */
enum { ON_LOW, ON_HIGH, OFF_LOW, OFF_HIGH, BYTES_PER_OUTPUT };
enum { OUTPUT_BYTES = JOINTS * BYTES_PER_OUTPUT, OFF_HIGH_ALWAYS = 0x10 };

/* The 25 MHz oscillator, divided by 122, drives a 12-bit counter: 4.88 us a count. */
#define COUNTS_PER_FRAME 4096
#define OSCILLATOR_TICK_NS 40
#define DIVIDER                                                                                    \
  ((FRAME_MS * 1000000 / OSCILLATOR_TICK_NS + COUNTS_PER_FRAME / 2) / COUNTS_PER_FRAME)
#define COUNT_NS (DIVIDER * OSCILLATOR_TICK_NS)
#define OSCILLATOR_START_NS 500000

static int bus_fd = -1;
static bool is_running;

/* SMBus calls, because simple adapters have no others. One transfer holds all six outputs, and the
 * chip takes them over together at its end. */
static int transfer(uint8_t direction, uint8_t first, uint8_t *bytes, uint8_t count) {
  union i2c_smbus_data data = {.block = {count}};
  struct i2c_smbus_ioctl_data call = {direction, first, I2C_SMBUS_I2C_BLOCK_DATA, &data};
  memcpy(&data.block[1], bytes, count);
  if (ioctl(bus_fd, I2C_SMBUS, &call) < 0)
    return -errno;
  memcpy(bytes, &data.block[1], count);
  return data.block[0] == count ? 0 : -EIO;
}

static int set(uint8_t address, uint8_t value) {
  return transfer(I2C_SMBUS_WRITE, address, &value, 1);
}

/* -ESTALE if the register holds something else. */
static int expect(uint8_t address, uint8_t expected) {
  uint8_t found = 0;
  int error = transfer(I2C_SMBUS_READ, address, &found, 1);
  return error ? error : found == expected ? 0 : -ESTALE;
}

/* A chip that has lost power comes back asleep. */
static int check_pca9685(void) { return is_running ? expect(MODE1, MODE1_AUTO_INCREMENT) : 0; }

/* Bus numbers depend on the order in which drivers load; an adapter's name does not. */
static int open_by_name(const char *wanted) {
  glob_t names;
  char path[32];
  int matches = 0;
  if (glob("/sys/class/i2c-dev/i2c-*/name", 0, NULL, &names) != 0)
    return -ENODEV;
  for (size_t index = 0; index < names.gl_pathc; index++) {
    char name[64] = "";
    unsigned bus;
    FILE *file = fopen(names.gl_pathv[index], "re");
    if (!file)
      continue;
    if (fgets(name, sizeof name, file) && strncmp(name, wanted, strlen(wanted)) == 0 &&
        sscanf(names.gl_pathv[index], "/sys/class/i2c-dev/i2c-%u", &bus) == 1) {
      snprintf(path, sizeof path, "/dev/i2c-%u", bus);
      matches++;
    }
    fclose(file);
  }
  globfree(&names);
  if (matches != 1)
    return matches ? -ENOTUNIQ : -ENODEV;
  return (bus_fd = open(path, O_RDWR | O_CLOEXEC)) < 0 ? -errno : 0;
}

static int open_bus(const char *device, unsigned address) {
  unsigned long abilities = 0;
  int error;
  if (!device || !*device)
    return -EDESTADDRREQ;
  if (*device == '/')
    error = (bus_fd = open(device, O_RDWR | O_CLOEXEC)) < 0 ? -errno : 0;
  else
    error = open_by_name(device);
  if (error)
    return error;
  /* I2C_SLAVE fails with EBUSY if a driver of the kernel has the chip. */
  if (ioctl(bus_fd, I2C_FUNCS, &abilities) < 0 ||
      ioctl(bus_fd, I2C_SLAVE, (unsigned long)address) < 0)
    return -errno;
  return (abilities & I2C_FUNC_SMBUS_I2C_BLOCK) == I2C_FUNC_SMBUS_I2C_BLOCK ? 0 : -EOPNOTSUPP;
}

static int open_pca9685(const char *device, unsigned address, uint32_t pulse_ns[JOINTS]) {
  uint8_t bytes[OUTPUT_BYTES] = {0};
  int error;
  if ((error = open_bus(device, address)))
    return error;
  /* Set up in any other way, its pulses say nothing of the arm. */
  if ((error = expect(MODE1, MODE1_AUTO_INCREMENT)) || (error = expect(MODE2, MODE2_TOTEM_POLE)) ||
      (error = expect(PRE_SCALE, DIVIDER - 1)))
    return error == -ESTALE ? 0 : error;
  if ((error = transfer(I2C_SMBUS_READ, FIRST_OUTPUT, bytes, OUTPUT_BYTES)))
    return error;
  is_running = true;
  for (int joint = 0; joint < JOINTS; joint++) {
    const uint8_t *output = &bytes[joint * BYTES_PER_OUTPUT];
    if (output[ON_LOW] == 0 && output[ON_HIGH] == 0 && output[OFF_HIGH] < OFF_HIGH_ALWAYS)
      pulse_ns[joint] = (uint32_t)(output[OFF_HIGH] << 8 | output[OFF_LOW]) * COUNT_NS;
  }
  return 0;
}

/* The prescaler can be set only in sleep. The outputs are set there too, so that no older pulse
 * gets out on waking. */
static int start(uint8_t outputs[OUTPUT_BYTES]) {
  struct timespec pause = {.tv_nsec = OSCILLATOR_START_NS};
  int error;
  if ((error = set(MODE1, MODE1_SLEEP | MODE1_AUTO_INCREMENT)) ||
      (error = set(MODE2, MODE2_TOTEM_POLE)) || (error = set(PRE_SCALE, DIVIDER - 1)) ||
      (error = transfer(I2C_SMBUS_WRITE, FIRST_OUTPUT, outputs, OUTPUT_BYTES)) ||
      (error = set(MODE1, MODE1_AUTO_INCREMENT)))
    return error;
  while (clock_nanosleep(CLOCK_MONOTONIC, 0, &pause, &pause) == EINTR)
    continue;
  is_running = true;
  return 0;
}

static int write_pca9685(const uint32_t pulse_ns[JOINTS]) {
  uint8_t bytes[OUTPUT_BYTES] = {0};
  int error;
  for (int joint = 0; joint < JOINTS; joint++) {
    uint8_t *output = &bytes[joint * BYTES_PER_OUTPUT];
    uint32_t counts = (pulse_ns[joint] + COUNT_NS / 2) / COUNT_NS;
    output[OFF_LOW] = (uint8_t)counts;
    output[OFF_HIGH] = counts ? (uint8_t)(counts >> 8) : OFF_HIGH_ALWAYS;
  }
  if (!is_running && (error = start(bytes)))
    return error;
  /* After a sleep, this write is also what restarts the outputs. */
  return transfer(I2C_SMBUS_WRITE, FIRST_OUTPUT, bytes, OUTPUT_BYTES);
}

const struct driver pca9685_driver = {
    .name = "pca9685",
    .is_real_time = false,
    .open = open_pca9685,
    .write = write_pca9685,
    .check = check_pca9685,
};
