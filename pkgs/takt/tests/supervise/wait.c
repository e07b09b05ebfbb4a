/* Waits five times with takt_health.h. Exits with 1 if a wait ended early, with 11 if most of them
 * slept, and else with 10. A page fault can sleep too, so one wait proves nothing. */
#include <sys/resource.h>

#include <takt_health.h>

static long sleeps(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

int main(void) {
  const int polls = takt_polls();
  int waits_slept = 0;
  for (int cycle = 0; cycle < 5; cycle++) {
    const long before = sleeps();
    const int64_t due_ns = takt_now_ns() + 50000000;
    if (takt_wait_until(due_ns, polls) < due_ns || takt_now_ns() < due_ns)
      return 1;
    waits_slept += sleeps() > before;
  }
  return 10 + (waits_slept > 2);
}
