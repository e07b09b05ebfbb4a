/* Waits five times with takt_health.h. Exits with 1 if a wait ended early, and else with 10 if none
 * of them slept, or 11. */
#include <sys/resource.h>

#include <takt_health.h>

static long sleeps(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

int main(void) {
  const int polls = takt_polls();
  takt_wait_until(takt_now_ns() + 1000, polls); /* for the page faults */
  const long before = sleeps();
  for (int cycle = 0; cycle < 5; cycle++) {
    const int64_t due_ns = takt_now_ns() + 50000000;
    if (takt_wait_until(due_ns, polls) < due_ns || takt_now_ns() < due_ns)
      return 1;
  }
  return 10 + (sleeps() > before);
}
