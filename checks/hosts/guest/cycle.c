/* A control program for the scenarios: testbench-cycle VERSION. The version "crashing" aborts at
 * once, and "late" misses a deadline. SIGUSR1 makes it write garbage all over the health memory. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include <takt_health.h>

#define PERIOD_US 100000
/* Emulation alone makes a cycle late by some tenths of a second. */
#define DEADLINE_NS 3000000000

static volatile sig_atomic_t is_wild;

static void go_wild(int signal) { is_wild = signal; }

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int count, char **words) {
  static struct takt_health health;
  cpu_set_t last_cpu;
  if (count != 2 || takt_health_open(&health, NULL) != 0)
    return 2;
  CPU_ZERO(&last_cpu);
  CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1, &last_cpu);
  sched_setaffinity(0, sizeof last_cpu, &last_cpu);
  signal(SIGUSR1, go_wild);
  printf("outputs are moving: %s\n", words[1]);
  fflush(stdout);
  if (strcmp(words[1], "crashing") == 0)
    abort();

  for (int cycle = 0; !is_wild; cycle++) {
    int64_t due_ns = now_ns() + PERIOD_US * 1000;
    usleep(PERIOD_US);
    int64_t woke_ns = now_ns();
    if (cycle == 10 && strcmp(words[1], "late") == 0)
      usleep(DEADLINE_NS / 1000);
    int64_t done_ns = now_ns();
    takt_health_report(&health, woke_ns - due_ns, done_ns - woke_ns,
                       done_ns - due_ns > DEADLINE_NS);
  }
  for (;; usleep(PERIOD_US))
    for (size_t at = 0; at < health.memory.bytes / 4; at++)
      health.memory.words[at] = (uint32_t)random();
}
