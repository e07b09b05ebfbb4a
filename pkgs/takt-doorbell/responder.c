/* Answers the host's doorbell: waits for the interrupt on the last vCPU, and copies its number.
 * Built for Cobalt it uses the driver in rtdm/, and otherwise vfio-pci.
 * pkgs/takt/crates/channel/src/irq.rs is the other end. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "takt_channel.h"

#define MAGIC 0x42444b54u /* "TKDB" */
enum { VERSION = 1, AT_RAISED = 32, AT_ANSWERED = 64, AT_PATH = 96, AT_MODE_SWITCHES = 97 };
enum { PATH_NONE, PATH_VFIO, PATH_RTDM };

static const struct sched_param highest = {.sched_priority = 99};
static struct takt_memory page;

static int checked(int result, const char *what) {
  if (result < 0)
    err(1, "cannot %s", what);
  return result;
}

#ifdef __COBALT__

static const uint32_t path = PATH_RTDM;

static void count_mode_switch(int signal_number) {
  (void)signal_number;
  takt_store(&page, AT_MODE_SWITCHES, takt_load(&page, AT_MODE_SWITCHES) + 1);
}

/* The driver sends the interrupt to the CPU of the thread that opens it. */
static int open_interrupt(int cpu) {
  (void)cpu;
  return checked(open("/dev/rtdm/takt-doorbell", O_RDONLY),
                 "open /dev/rtdm/takt-doorbell; load the module takt_doorbell");
}

static void watch_mode_switches(void) {
  signal(SIGDEBUG, count_mode_switch);
  if ((errno = pthread_setmode_np(0, PTHREAD_WARNSW, NULL)))
    err(1, "cannot watch for mode switches");
}

#else

#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <sys/eventfd.h>

static const uint32_t path = PATH_VFIO;
/* The device's folder in sysfs, and the last part of that. */
static char folder[sizeof page.path];
static const char *address;
/* Open for as long as the program runs. */
static int container, group;

static void write_to(FILE *file, const char *text, const char *what) {
  if (!file || fputs(text, file) < 0 || fclose(file) != 0)
    err(1, "cannot %s", what);
}

/* The number that ends the name of the device's IOMMU group, or -1. */
static int iommu_group(void) {
  char link[PATH_MAX], target[PATH_MAX];
  snprintf(link, sizeof link, "%s/iommu_group", folder);
  return realpath(link, target) ? atoi(strrchr(target, '/') + 1) : -1;
}

static int open_device(void) {
  char group_path[64];
  int model = VFIO_TYPE1v2_IOMMU;

  /* The device does no DMA, so it needs no IOMMU. That mode taints the guest's kernel. */
  if (iommu_group() < 0)
    write_to(fopen("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "we"), "1",
             "turn on VFIO's no-IOMMU mode; the kernel needs CONFIG_VFIO_NOIOMMU");
  write_to(takt_pci_file(page.path, "driver_override", "we"), "vfio-pci", "choose vfio-pci");
  write_to(fopen("/sys/bus/pci/drivers_probe", "we"), address, "bind vfio-pci");

  snprintf(group_path, sizeof group_path, "/dev/vfio/%d", iommu_group());
  if (access(group_path, F_OK) != 0) {
    snprintf(group_path, sizeof group_path, "/dev/vfio/noiommu-%d", iommu_group());
    model = VFIO_NOIOMMU_IOMMU;
  }
  group = checked(open(group_path, O_RDWR), "open the VFIO group; load the module vfio-pci");
  container = checked(open("/dev/vfio/vfio", O_RDWR), "open /dev/vfio/vfio");
  checked(ioctl(group, VFIO_GROUP_SET_CONTAINER, &container), "use the VFIO group");
  checked(ioctl(container, VFIO_SET_IOMMU, model), "choose VFIO's IOMMU model");
  return checked(ioctl(group, VFIO_GROUP_GET_DEVICE_FD, address), "open the device");
}

/* An MSI-X interrupt is a write by the device. */
static void let_device_write(int device) {
  struct vfio_region_info config = {.argsz = sizeof config, .index = VFIO_PCI_CONFIG_REGION_INDEX};
  const uint16_t command = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
  checked(ioctl(device, VFIO_DEVICE_GET_REGION_INFO, &config), "find the device's registers");
  checked((int)pwrite(device, &command, sizeof command, (off_t)config.offset + PCI_COMMAND),
          "make the device a bus master");
}

/* PREEMPT_RT runs the handler in a thread, at a priority of 50. */
static void raise_handler_thread(int irq) {
  glob_t found;
  if (glob("/proc/[0-9]*/comm", 0, NULL, &found) != 0)
    errx(1, "cannot list the threads; mount /proc");
  for (size_t index = 0; index < found.gl_pathc; index++) {
    FILE *comm = fopen(found.gl_pathv[index], "re");
    int its_irq;
    if (comm && fscanf(comm, "irq/%d-", &its_irq) == 1 && its_irq == irq)
      checked(
          sched_setscheduler(atoi(found.gl_pathv[index] + strlen("/proc/")), SCHED_FIFO, &highest),
          "raise the priority of the interrupt's thread");
    if (comm)
      fclose(comm);
  }
  globfree(&found);
}

static void place_interrupt(int cpu) {
  char name[PATH_MAX], cpu_list[16];
  glob_t found;
  int irq;
  snprintf(name, sizeof name, "%s/msi_irqs/*", folder);
  if (glob(name, 0, NULL, &found) != 0)
    errx(1, "the device has no interrupt");
  irq = atoi(strrchr(found.gl_pathv[0], '/') + 1);
  globfree(&found);
  snprintf(name, sizeof name, "/proc/irq/%d/smp_affinity_list", irq);
  snprintf(cpu_list, sizeof cpu_list, "%d", cpu);
  write_to(fopen(name, "we"), cpu_list, "move the interrupt to the last vCPU");
  raise_handler_thread(irq);
}

static int open_interrupt(int cpu) {
  const int32_t event = checked(eventfd(0, 0), "make an eventfd");
  struct vfio_irq_set *set = calloc(1, sizeof *set + sizeof event);
  int device;
  if (!set)
    err(1, "cannot allocate");
  strcpy(folder, page.path);
  *strrchr(folder, '/') = '\0';
  address = strrchr(folder, '/') + 1;
  device = open_device();
  let_device_write(device);

  set->argsz = sizeof *set + sizeof event;
  set->flags = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
  set->index = VFIO_PCI_MSIX_IRQ_INDEX;
  set->count = 1;
  memcpy(set->data, &event, sizeof event);
  checked(ioctl(device, VFIO_DEVICE_SET_IRQS, set), "turn on MSI-X");
  free(set);
  place_interrupt(cpu);
  return event;
}

static void watch_mode_switches(void) {}

#endif

int main(void) {
  const int cpu = (int)sysconf(_SC_NPROCESSORS_ONLN) - 1;
  cpu_set_t cpus;
  uint64_t count;
  int interrupt;

  if ((errno = -takt_memory_find(&page, MAGIC)))
    err(1, "cannot map the doorbell; run as root, in a guest with channel.doorbell");
  if (takt_load(&page, TAKT_AT_VERSION) != VERSION)
    errx(1, "the host has another version of the doorbell; rebuild this program");
  takt_store(&page, AT_PATH, PATH_NONE);

  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  checked(sched_setaffinity(0, sizeof cpus, &cpus), "move to the last vCPU");
  interrupt = open_interrupt(cpu);
  checked(mlockall(MCL_CURRENT | MCL_FUTURE), "lock memory");
  if ((errno = pthread_setschedparam(pthread_self(), SCHED_FIFO, &highest)))
    err(1, "cannot get a real-time priority");
  watch_mode_switches();

  takt_store(&page, AT_PATH, path);
  for (;;) {
    if (read(interrupt, &count, sizeof count) >= 0)
      takt_store(&page, AT_ANSWERED, takt_load(&page, AT_RAISED));
    else if (errno != EINTR)
      err(1, "cannot wait for the interrupt");
  }
}
