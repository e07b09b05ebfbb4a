/* Paces a control program's cycle, and reports it to the host.
 * SPDX-License-Identifier: MIT
 *
 * A report is a few stores, so a Cobalt thread stays in primary mode and the guest makes no exit.
 * Use it from one thread. */
#ifndef TAKT_HEALTH_H
#define TAKT_HEALTH_H

#include "takt_channel.h"

#include <stdlib.h>
#include <time.h>

#define TAKT_HEALTH_MAGIC 0x4c484b54u /* "TKHL" */
#define TAKT_HEALTH_VERSION 1u

/* The health memory, version 1, is the 512 KiB (BAR 2) of the ivshmem device at 00:1e.0. Each field
 * is a little-endian 32-bit number, and all counts wrap. The offsets here are in bytes.
 *
 * The host writes, before the guest starts:
 *   0, 4           "TKHL", and the version
 *
 * The program writes:
 *   128            the session, which is odd while it means to cycle
 *   132            its process id
 *   136, 140       the cycles, and the overruns
 *   144, 148, 152  the worst lateness, the worst run time, and the sum of the lateness, in ns
 *   156, 160, 164  the number, lateness and run time of the last cycle that missed
 *   192            24 counts of cycles that were up to 1, 2, 4 ... us late, each cycle in one
 *   8192           the lateness and run time of cycle n, as pair n modulo 2048
 *
 * `takt heartbeat` writes, through pkgs/takt/crates/channel/src/health/:
 *   4096           its beats
 *   4100           the last session whose program ended with its service
 *   4104           the count of core dumps
 *   4108           the words of journal written
 *   4160           the clock's offset in seconds, as the inverted bits of a 32-bit float
 *   6144           a word for each of up to 512 control services. Its lower half is the state, from
 *                  0: unknown, stopped, starting, running, stopping, failed. Its upper half counts
 *                  the crashes.
 *   262144         a ring of 256 KiB of journal text */

/* The program's places in that memory, counted in 32-bit words. */
enum {
  TAKT_AT_CYCLE_SESSION = 32,
  TAKT_AT_PID = 33,
  TAKT_AT_CYCLES = 34,
  TAKT_AT_OVERRUNS = 35,
  TAKT_AT_MAX_LATE_NS = 36,
  TAKT_AT_MAX_RUN_NS = 37,
  TAKT_AT_LATE_SUM_NS = 38,
  TAKT_AT_MISS = 39,
  TAKT_AT_BUCKETS = 48,
  TAKT_AT_RECENT = 2048
};
enum { TAKT_BUCKETS = 24, TAKT_RECENT_CYCLES = 2048 };

struct takt_health { /* all private */
  struct takt_memory memory;
  uint32_t copy[TAKT_AT_BUCKETS + TAKT_BUCKETS]; /* so that a report never waits for a load */
};

/* Whether the guest is declared with `polling`. The cycle's thread must then be alone on an
 * isolated vCPU, at normal priority: at a real-time one it would starve the kernel's threads there.
 */
static inline int takt_polls(void) { return getenv("TAKT_POLLING") != NULL; }

/* The time on the clock that takt_wait_until goes by. */
static inline int64_t takt_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Returns the time, once that is at least `due_ns`. With `polls`, which takt_polls gives, it spins
 * on the TSC, which takes no system call and no exit. Otherwise it sleeps. */
static inline int64_t takt_wait_until(int64_t due_ns, int polls) {
  const struct timespec due = {(time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000)};
  int64_t now_ns;
  while ((now_ns = takt_now_ns()) < due_ns)
    if (!polls)
      clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
  return now_ns;
}

static inline void takt_health_add(struct takt_health *health, size_t at, uint32_t amount) {
  takt_store(&health->memory, at, health->copy[at] += amount);
}

static inline uint32_t takt_health_clamp(int64_t time_ns) {
  return time_ns<0 ? 0 : time_ns>(int64_t) UINT32_MAX ? UINT32_MAX : (uint32_t)time_ns;
}

/* Call it at the end of each cycle: how late the cycle began, how long it ran, and how many
 * deadlines it missed. From the first call on, silence is a hang. If open failed, it does nothing.
 * A time above 4.29 s counts as that. */
static inline void takt_health_report(struct takt_health *health, int64_t late_ns, int64_t run_ns,
                                      uint32_t overruns) {
  struct takt_memory *memory = &health->memory;
  const uint32_t *copy = health->copy, late = takt_health_clamp(late_ns);
  const uint32_t run = takt_health_clamp(run_ns);
  size_t recent_at;
  if (!memory->words)
    return;
  recent_at = TAKT_AT_RECENT + 2 * (copy[TAKT_AT_CYCLES] % TAKT_RECENT_CYCLES);
  takt_store(memory, recent_at, late);
  takt_store(memory, recent_at + 1, run);
  takt_health_add(health,
                  TAKT_AT_BUCKETS + (late <= 1000 ? 0 : 32 - __builtin_clz((late - 1) / 1000)), 1);
  takt_health_add(health, TAKT_AT_LATE_SUM_NS, late);
  if (late > copy[TAKT_AT_MAX_LATE_NS])
    takt_health_add(health, TAKT_AT_MAX_LATE_NS, late - copy[TAKT_AT_MAX_LATE_NS]);
  if (run > copy[TAKT_AT_MAX_RUN_NS])
    takt_health_add(health, TAKT_AT_MAX_RUN_NS, run - copy[TAKT_AT_MAX_RUN_NS]);
  takt_health_add(health, TAKT_AT_CYCLES, 1);
  if (overruns) {
    takt_store(memory, TAKT_AT_MISS, copy[TAKT_AT_CYCLES] - 1);
    takt_store(memory, TAKT_AT_MISS + 1, late);
    takt_store(memory, TAKT_AT_MISS + 2, run);
    takt_health_add(health, TAKT_AT_OVERRUNS, overruns);
  }
  if (copy[TAKT_AT_CYCLE_SESSION] % 2 == 0)
    takt_health_add(health, TAKT_AT_CYCLE_SESSION, 1);
}

/* Says that the cycle stops on purpose, until the next report. */
static inline void takt_health_pause(struct takt_health *health) {
  if (health->memory.words)
    takt_health_add(health, TAKT_AT_CYCLE_SESSION, health->copy[TAKT_AT_CYCLE_SESSION] % 2);
}

/* Opens the guest's health memory, or with a `path` a file that stands in for it. 0, -ENODEV (the
 * guest has none), -EACCES (not root), -EBUSY (another program reports), or -EPROTONOSUPPORT
 * (another version of the layout). After an error, report, pause and close do nothing. */
static inline int takt_health_open(struct takt_health *health, const char *path) {
  const size_t used_words = TAKT_AT_RECENT + 2 * TAKT_RECENT_CYCLES;
  struct takt_memory *memory = &health->memory;
  int error;
  memset(health, 0, sizeof *health);
  error = path ? takt_memory_map(memory, path, 0, TAKT_HEALTH_MAGIC)
               : takt_memory_find(memory, TAKT_HEALTH_MAGIC);
  if (error)
    return error;
  if (takt_load(memory, TAKT_AT_VERSION) != TAKT_HEALTH_VERSION || memory->bytes < 4 * used_words) {
    takt_memory_close(memory);
    return -EPROTONOSUPPORT;
  }
  /* No page is touched for the first time in a real-time cycle. */
  for (size_t at = TAKT_AT_RECENT; at < used_words; at += 1024)
    takt_store(memory, at, takt_load(memory, at));
  for (size_t at = 0; at < TAKT_AT_BUCKETS + TAKT_BUCKETS; at++)
    health->copy[at] = takt_load(memory, at);
  takt_health_pause(health); /* the last program's cycle is over, however that ended */
  takt_store(memory, TAKT_AT_PID, (uint32_t)getpid());
  return 0;
}

/* Pauses, and lets another program report. An exit without it looks like a hang, unless the program
 * ends together with its control service and has no PID namespace of its own. */
static inline void takt_health_close(struct takt_health *health) {
  takt_health_pause(health);
  if (health->memory.words)
    takt_memory_close(&health->memory);
}

#endif
