/* A six-axis servo controller, for Cobalt, Mercury and PREEMPT_RT. See docs/robot.md.
 *
 * It never switches an output off by itself, since the arm would fall. On any failure it exits, the
 * hardware goes on with the last pulses, and the next start takes its position from them. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include <takt_channel.h>
#include <takt_health.h>

#include "mailbox.h"
#include "options.h"

#define NS_PER_MS 1000000
#define NS_PER_S 1000000000
/* Bounds the cycle's work, whatever the host sends. */
#define COMMANDS_PER_CYCLE 8
#define STATUS_EVERY_MS 10
#define CHECK_EVERY_MS 100
/* All of it is locked, and the default is 8 MiB. */
#define STACK_BYTES (256 * 1024)

static struct options options;
static struct takt_channel channel;
static struct takt_health health;
static struct mailbox mailbox;
static atomic_uint written_number;

static void require(int error, const char *what) {
  if (error) {
    fprintf(stderr, "takt-robot: %s: %s\n", what, strerror(abs(error)));
    exit(EXIT_UNUSABLE);
  }
}

#ifdef __COBALT__
static atomic_uint mode_switches;

static void count_mode_switch(int signal) {
  (void)signal;
  mode_switches++;
}

/* Cobalt signals the calling thread whenever it leaves the real-time core. */
static void watch_mode_switches(void) {
  struct sigaction action = {.sa_handler = count_mode_switch};
  sigaction(SIGDEBUG, &action, NULL);
  require(pthread_setmode_np(0, PTHREAD_WARNSW, NULL), "cannot watch for mode switches");
}
#else
static const uint32_t mode_switches = NOT_COUNTED;
static void watch_mode_switches(void) {}
#endif

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void sleep_until(int64_t time_ns) {
  struct timespec time = {time_ns / NS_PER_S, time_ns % NS_PER_S};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
    continue;
}

/* Writes first and reports then, so that the host hears only of what the hardware has. */
static void deliver(const struct motion *motion) {
  static uint32_t checked_ms, rested_ns[JOINTS];
  const struct driver *driver = options.driver;
  struct status status = motion->status;
  int error = 0;
  if (motion->output_number != written_number)
    error = driver->write(status.pulse_ns);
  /* A chip that was reset still takes writes, so no pose is reported as reached unchecked. */
  bool is_new_pose =
      status.state != STATE_MOVING && memcmp(rested_ns, status.pulse_ns, sizeof rested_ns) != 0;
  if (is_new_pose)
    memcpy(rested_ns, status.pulse_ns, sizeof rested_ns);
  if (!error && driver->check && (is_new_pose || status.now_ms - checked_ms >= CHECK_EVERY_MS)) {
    checked_ms = status.now_ms;
    error = driver->check();
  }
  if (error) {
    status.state = STATE_FAULT;
    status.driver_errno = (uint32_t)-error;
  } else {
    written_number = motion->output_number;
  }
  /* The ring is full whenever no host program reads. The next status says it all again. */
  takt_channel_send(&channel, &status, sizeof status);
  require(error, error == -ESTALE ? "the hardware was reset" : "the driver failed");
}

/* Returns whether the host waits for an answer. */
static bool obey_commands(struct motion *motion) {
  for (int taken = 0; taken < COMMANDS_PER_CYCLE; taken++) {
    struct command command;
    int bytes = takt_channel_receive(&channel, &command, sizeof command);
    if (bytes == -EAGAIN)
      break;
    /* A status has room for one answer. */
    if (motion_obey(motion, bytes == (int)sizeof command ? &command : NULL))
      return true;
  }
  return false;
}

static void *run_cycles(void *argument) {
  struct motion *motion = argument;
  struct status *status = &motion->status;
  const int64_t cycle_ns = (int64_t)options.cycle_ms * NS_PER_MS;
  uint32_t reported_ms = 0;
  watch_mode_switches();
  for (int64_t due_ns = now_ns() + cycle_ns;; due_ns += cycle_ns) {
    sleep_until(due_ns);
    /* Missed cycles are not made up for, which would exceed the speed limit. */
    int64_t woke_ns = now_ns(), late_ns = woke_ns - due_ns, missed = late_ns / cycle_ns;
    due_ns += missed * cycle_ns;
    status->overruns += (uint32_t)missed;
    status->mode_switches = mode_switches;
    status->now_ms = (uint32_t)(woke_ns / NS_PER_MS);

    uint32_t number_before = motion->output_number;
    /* Before the commands, so that a late one cannot hide that they had stopped. */
    motion_watch(motion);
    bool is_due = obey_commands(motion) || status->now_ms - reported_ms >= STATUS_EVERY_MS;
    /* Never more than a frame ahead of a slow bus, or the arm would jump when it catches up. */
    if (motion->output_number - written_number < FRAME_MS / options.cycle_ms)
      motion_step(motion);
    if (is_due || motion->output_number != number_before) {
      reported_ms = status->now_ms;
      if (options.driver->is_real_time)
        deliver(motion);
      else
        mailbox_put(&mailbox, motion);
    }
    takt_health_report(&health, late_ns, now_ns() - woke_ns, (uint32_t)missed);
  }
  return NULL;
}

/* The calling thread comes just below the cycle, to write for it. */
static pthread_t start_cycles(struct motion *motion) {
  struct sched_param priority = {.sched_priority = (int)options.priority};
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  if (options.priority > 0) {
    require(mlockall(MCL_CURRENT | MCL_FUTURE) ? errno : 0, "cannot lock memory; run as root");
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes, &priority);
    priority.sched_priority--;
    require(pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority),
            "cannot get a real-time priority; run as root");
  }
  require(pthread_create(&thread, &attributes, run_cycles, motion), "cannot start the cycle");
  pthread_attr_destroy(&attributes);
  return thread;
}

int main(int count, char *const *words) {
  static struct motion motion;
  uint32_t found_ns[JOINTS] = {0};
  options = read_options(count, words);
  /* First, since its lock also keeps a second controller away from the hardware. */
  require(takt_channel_open(&channel, options.channel_file),
          "cannot open the channel; it needs channel.enable, root, and no other program on it");
  require(channel.max_message_bytes < sizeof motion.status ? EMSGSIZE : 0,
          "a status needs a channel.maxMessageBytes of 172");
  /* Without it the arm still works, and the host says that no cycle is reported. */
  if (options.health_file || !options.channel_file)
    takt_health_open(&health, options.health_file);
  require(options.driver->open(options.device, options.address, found_ns),
          "cannot reach the hardware; check --device, --address and the wiring");
  require(mailbox_init(&mailbox), "cannot make a semaphore");

  motion.status = (struct status){
      .magic = STATUS_MAGIC,
      .version = PROTOCOL_VERSION,
      .start_id = (uint32_t)now_ns(),
      .cycle_us = options.cycle_ms * 1000,
      .priority = options.priority,
      .limits = options.limits,
  };
  snprintf(motion.status.driver, sizeof motion.status.driver, "%s", options.driver->name);
  motion_adopt(&motion, found_ns);

  pthread_t cycles = start_cycles(&motion);
  if (options.driver->is_real_time)
    return pthread_join(cycles, NULL);
  for (;;)
    deliver(mailbox_take(&mailbox));
}
