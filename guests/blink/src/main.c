/* Blinks one output of an EtherCAT slave. docs/control-program.md says how to make it yours.
 * SPDX-License-Identifier: MIT */
#include <ecrt.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <takt_health.h>

#include "bus_clock.h"
#include "retained.h"

#define NS_PER_S 1000000000
/* Above the thread of the card's interrupt, which has 50. */
#define PRIORITY 80
/* So many cycles in a row without the whole bus end the program. */
#define FAULTY_CYCLES 3
/* It sends safe outputs so often before it ends, since one frame can be lost. */
#define SAFE_CYCLES 3

static int64_t cycle_ns;
static bool polls;
static ec_master_t *master;
static ec_domain_t *domain;
static ec_slave_config_t *slave;
static uint8_t *output_byte;
static unsigned output_bit;
static struct takt_health health;

/* What the two threads share. */
static _Atomic uint64_t blinks;
static atomic_bool is_stopping, has_ended, has_lost_the_bus;

/* Your control law goes here. It returns the output for this cycle. */
static bool control(void) {
  static int64_t phase_ns;
  if (phase_ns < cycle_ns)
    blinks++;
  const bool is_on = phase_ns < NS_PER_S / 2;
  phase_ns = (phase_ns + cycle_ns) % NS_PER_S;
  return is_on;
}

/* The working counter covers only the slaves that have process data, so all are counted too. */
static bool receive_from_whole_bus(void) {
  static unsigned most_slaves;
  ec_domain_state_t exchange;
  ec_slave_config_state_t state;
  ec_master_state_t bus;
  if (ecrt_master_receive(master) || ecrt_domain_process(domain) ||
      ecrt_domain_state(domain, &exchange) || ecrt_slave_config_state(slave, &state) ||
      ecrt_master_state(master, &bus))
    return false;
  if (bus.slaves_responding > most_slaves)
    most_slaves = bus.slaves_responding;
  return exchange.wc_state == EC_WC_COMPLETE && state.operational &&
         bus.slaves_responding == most_slaves;
}

/* How much later the next cycle must begin, going by when the last frame passed the bus' clock. */
static int64_t follow_bus_clock(uint64_t last_cycle_ns) {
  static bool lacks_a_clock;
  uint32_t passed_ns;
  const int error = lacks_a_clock ? -ENXIO : ecrt_master_reference_clock_time(master, &passed_ns);
  lacks_a_clock = error == -ENXIO;
  return error ? 0 : bus_clock_correction_ns(passed_ns, last_cycle_ns, cycle_ns);
}

/* Nothing in here allocates, prints, or touches a file. */
static void *run_cycle(void *unused) {
  int64_t due_ns = takt_now_ns();
  uint64_t bus_ns = due_ns; /* when this cycle begins by the bus' clock */
  bool has_begun = false;
  for (int faults = 0, safe_cycles = 0; safe_cycles < SAFE_CYCLES;) {
    due_ns += cycle_ns;
    const int64_t woke_ns = takt_wait_until(due_ns, polls);
    const int64_t late_ns = woke_ns - due_ns, missed = late_ns / cycle_ns;

    const bool is_whole = receive_from_whole_bus();
    due_ns += missed * cycle_ns + (is_whole ? follow_bus_clock(bus_ns) : 0);
    bus_ns += (1 + missed) * cycle_ns;
    has_begun |= is_whole;
    faults = has_begun && !is_whole ? faults + 1 : 0;
    if (faults == FAULTY_CYCLES)
      has_lost_the_bus = true;

    const bool is_ending = is_stopping || has_lost_the_bus;
    const bool is_on = has_begun && !is_ending && control();
    EC_WRITE_BIT(output_byte, output_bit, is_on);
    safe_cycles += is_ending;

    ecrt_master_application_time(master, bus_ns);
    ecrt_master_sync_slave_clocks(master);
    ecrt_domain_queue(domain);
    ecrt_master_send(master);
    /* A bus that never starts reports no cycle, and so fails a probation. */
    if (has_begun)
      takt_health_report(&health, late_ns, takt_now_ns() - woke_ns, missed + !is_whole);
  }
  has_ended = true;
  return unused;
}

static uint32_t number(const char *text) {
  char *end;
  const unsigned long value = strtoul(text, &end, 0);
  if (end == text || *end || value > UINT32_MAX)
    errx(2, "\"%s\" is no number; write it as in 1000 or 0x7000", text);
  return value;
}

/* The words are the output's position, vendor id, product code, index and subindex. */
static void configure_bus(char **words) {
  if (!(master = ecrt_request_master(0)) || !(domain = ecrt_master_create_domain(master)))
    errx(1, "no master is free; see 'systemctl status takt-ethercat'");
  slave = ecrt_master_slave_config(master, 0, number(words[0]), number(words[1]), number(words[2]));
  const int offset = !slave ? -1
                            : ecrt_slave_config_reg_pdo_entry(
                                  slave, number(words[3]), number(words[4]), domain, &output_bit);
  if (offset < 0)
    errx(1, "no slave %s:%s at position %s has the output %s:%s; see 'ethercat slaves -v'",
         words[1], words[2], words[0], words[3], words[4]);
  if (ecrt_master_activate(master))
    errx(1, "the master did not start; 'dmesg' says why");
  output_byte = ecrt_domain_data(domain) + offset;
}

static void stop(int signal_number) { is_stopping = signal_number != 0; }

static pthread_t start_cycle(unsigned vcpu) {
  const struct sched_param priority = {.sched_priority = polls ? 0 : PRIORITY};
  pthread_attr_t attributes;
  pthread_t thread;
  cpu_set_t cpus;
  sigset_t signals;
  CPU_ZERO(&cpus);
  CPU_SET(vcpu, &cpus);
  pthread_attr_init(&attributes);
  pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
  pthread_attr_setschedpolicy(&attributes, polls ? SCHED_OTHER : SCHED_FIFO);
  pthread_attr_setschedparam(&attributes, &priority);
  pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
  /* A signal would take a Cobalt thread out of real time. */
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  signal(SIGTERM, stop);
  if (mlockall(MCL_CURRENT | MCL_FUTURE) ||
      (errno = pthread_create(&thread, &attributes, run_cycle, NULL)))
    err(1, "cannot start the cycle on vCPU %u, which needs root", vcpu);
  pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
  return thread;
}

int main(int count, char **words) {
  if (count != 9 || !(cycle_ns = 1000LL * number(words[2])))
    errx(2, "give FILE CYCLE_US VCPU POSITION VENDOR_ID PRODUCT_CODE INDEX SUBINDEX");
  polls = takt_polls();
  const char *file = words[1];
  uint64_t saved = blinks = retained_load(file);
  if ((errno = -takt_health_open(&health, NULL)))
    warn("the host will not see the cycle");
  configure_bus(words + 4);
  warnx("starting after %llu blinks", (unsigned long long)saved);
  const pthread_t thread = start_cycle(number(words[3]));

  for (bool is_last = false; !is_last;) {
    sleep(1);
    is_last = has_ended;
    const uint64_t now = blinks;
    if (now != saved && retained_save(file, now))
      saved = now;
  }
  pthread_join(thread, NULL);
  takt_health_close(&health);
  ecrt_release_master(master);
  if (has_lost_the_bus)
    errx(1, "a slave has dropped out, so the output is off; see 'ethercat slaves'");
  return 0;
}
