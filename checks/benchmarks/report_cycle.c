/* Times takt_health_report while another process reads as the supervisor does: report_cycle FILE.
 * Prints the mean of each of 100 batches, in nanoseconds. supervision.py builds and runs it, and
 * holds the target. */
#include <signal.h>
#include <time.h>

#include <takt_health.h>

#define BATCHES 100
#define REPORTS 1000000

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int count, char **words) {
  static struct takt_health health;
  if (count != 2 || takt_health_open(&health, words[1]) != 0)
    return 2;
  pid_t reader = fork();
  for (; reader == 0; usleep(20000))
    for (size_t at = 0; at < TAKT_AT_RECENT + 2 * TAKT_RECENT_CYCLES; at++)
      takt_load(&health.memory, at);
  for (int batch = 0; batch < BATCHES; batch++) {
    double started_ns = now_ns();
    for (uint32_t cycle = 0; cycle < REPORTS; cycle++)
      takt_health_report(&health, cycle * 7919 % 50000, 20000, 0);
    printf("%.2f\n", (now_ns() - started_ns) / REPORTS);
  }
  return reader < 0 || kill(reader, SIGKILL);
}
