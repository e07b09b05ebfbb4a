/* The guest's end of takt's channel: one ring of messages to the host, and one from it.
 * SPDX-License-Identifier: MIT
 *
 * Only open and close make system calls. The rest never blocks or allocates, and has no loop but
 * the copy of one message, so a Cobalt thread stays in primary mode. One thread may send while
 * another receives. Errors are negative errno values. docs/internals.md has the layout.
 *
 * For GCC and Clang, as C99 or C++11, with POSIX.1-2008 visible (the default, or _GNU_SOURCE). */
#ifndef TAKT_CHANNEL_H
#define TAKT_CHANNEL_H

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAKT_CHANNEL_MAGIC 0x48434b54u /* "TKCH" */
#define TAKT_CHANNEL_VERSION 1u

/* Places in the shared memory, counted in 32-bit words. */
enum {
  TAKT_AT_MAGIC = 0,
  TAKT_AT_VERSION = 1,
  TAKT_AT_SLOTS = 2,
  TAKT_AT_MAX_MESSAGE_BYTES = 3,
  TAKT_AT_HOST_SESSION = 32,
  TAKT_AT_GUEST_SESSION = 64,
  TAKT_AT_HOST_SENT = 96,
  TAKT_AT_GUEST_TAKEN = 128,
  TAKT_AT_GUEST_SENT = 160,
  TAKT_AT_HOST_TAKEN = 192,
  TAKT_AT_RINGS = 256
};

struct takt_memory {
  uint32_t *words;
  size_t bytes;
  int lock_fd;
  char path[64]; /* of the PCI device's memory in sysfs; empty for a file */
};

struct takt_channel {
  uint32_t max_message_bytes, slots; /* for you to read; the rest is private */
  uint32_t slot_words, sent, room, taken, host_session;
  struct takt_memory memory;
};

static inline uint32_t takt_load(const struct takt_memory *memory, size_t at) {
  return __atomic_load_n(&memory->words[at], __ATOMIC_ACQUIRE);
}

static inline void takt_store(struct takt_memory *memory, size_t at, uint32_t value) {
  __atomic_store_n(&memory->words[at], value, __ATOMIC_RELEASE);
}

static inline uint32_t *takt_slot(struct takt_channel *channel, size_t ring, uint32_t count) {
  size_t slot = ring * channel->slots + (count & (channel->slots - 1));
  return channel->memory.words + TAKT_AT_RINGS + slot * channel->slot_words;
}

/* 0, -EAGAIN if the ring is full (nothing is overwritten), -EMSGSIZE if the message is longer than
 * `max_message_bytes`, or -EPROTO if the ring is damaged. */
static inline int takt_channel_send(struct takt_channel *channel, const void *message,
                                    size_t bytes) {
  uint32_t *slot = takt_slot(channel, 1, channel->sent);
  if (bytes > channel->max_message_bytes)
    return -EMSGSIZE;
  if (channel->room == 0) { /* only then, since the host's count costs a cache miss */
    uint32_t waiting = channel->sent - takt_load(&channel->memory, TAKT_AT_HOST_TAKEN);
    if (waiting >= channel->slots)
      return waiting == channel->slots ? -EAGAIN : -EPROTO;
    channel->room = channel->slots - waiting;
  }
  channel->room--;
  slot[0] = (uint32_t)bytes;
  if (bytes > 0) {
    slot[(bytes + 3) / 4] = 0;
    memcpy(slot + 1, message, bytes);
  }
  takt_store(&channel->memory, TAKT_AT_GUEST_SENT, ++channel->sent);
  return 0;
}

/* The message's length, or -EAGAIN if there is none. -EMSGSIZE drops a message that is longer than
 * `capacity`, and -EPROTO drops what is damaged; the next call goes on behind it. */
static inline int takt_channel_receive(struct takt_channel *channel, void *buffer,
                                       size_t capacity) {
  uint32_t sent = takt_load(&channel->memory, TAKT_AT_HOST_SENT);
  int result = -EPROTO;
  if (sent == channel->taken)
    return -EAGAIN;
  if (sent - channel->taken > channel->slots) {
    channel->taken = sent;
  } else {
    uint32_t *slot = takt_slot(channel, 0, channel->taken++);
    uint32_t bytes = __atomic_load_n(slot, __ATOMIC_RELAXED);
    if (bytes <= channel->max_message_bytes)
      result = bytes <= capacity ? (int)bytes : -EMSGSIZE;
    if (result > 0)
      memcpy(buffer, slot + 1, bytes);
  }
  takt_store(&channel->memory, TAKT_AT_GUEST_TAKEN, channel->taken);
  return result;
}

/* 1, once, if another host program has opened the channel since the last call or since open.
 * Call it from one thread only. */
static inline int takt_channel_peer_restarted(struct takt_channel *channel) {
  uint32_t known = channel->host_session;
  channel->host_session = takt_load(&channel->memory, TAKT_AT_HOST_SESSION);
  return channel->host_session != known;
}

static inline void takt_memory_close(struct takt_memory *memory) {
  if (memory->words)
    munmap(memory->words, memory->bytes);
  close(memory->lock_fd);
  memory->words = NULL;
  memory->lock_fd = -1;
}

/* Maps the file at `path` if it begins with `magic`. sysfs maps a device uncached, so a device's
 * memory, at `physical`, is taken from /dev/mem where that is allowed. Uncached memory is slow
 * on AMD, where KVM obeys the guest's choice. */
static inline int takt_memory_map(struct takt_memory *memory, const char *path, uint64_t physical,
                                  uint32_t magic) {
  const int access = PROT_READ | PROT_WRITE;
  void *start = MAP_FAILED;
  struct stat file;
  int error = 0, mem_fd;
  memset(memory, 0, sizeof *memory);
  if ((memory->lock_fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
    return -errno;
  if (fstat(memory->lock_fd, &file) == 0)
    memory->bytes = (size_t)file.st_size;
  if (physical != 0 && (uint64_t)(off_t)physical == physical &&
      (mem_fd = open("/dev/mem", O_RDWR | O_CLOEXEC)) >= 0) {
    start = mmap(NULL, memory->bytes, access, MAP_SHARED, mem_fd, (off_t)physical);
    close(mem_fd);
  }
  if (start == MAP_FAILED)
    start = mmap(NULL, memory->bytes, access, MAP_SHARED, memory->lock_fd, 0);
  if (start == MAP_FAILED) {
    error = -errno;
  } else {
    memory->words = (uint32_t *)start;
    if (memory->bytes < 4 * TAKT_AT_RINGS || takt_load(memory, TAKT_AT_MAGIC) != magic)
      error = -ENODEV;
    else if (flock(memory->lock_fd, LOCK_EX | LOCK_NB) != 0)
      error = -EBUSY;
  }
  if (error)
    takt_memory_close(memory);
  return error;
}

/* Opens another file of the device whose memory is at `memory_path` in sysfs. */
static inline FILE *takt_pci_file(const char *memory_path, const char *name, const char *mode) {
  char path[128];
  int folder_length = (int)(strrchr(memory_path, '/') - memory_path);
  snprintf(path, sizeof path, "%.*s/%s", folder_length, memory_path, name);
  return fopen(path, mode);
}

/* The first number in a line of that file, or 0. */
static inline uint64_t takt_pci_number(const char *memory_path, const char *name, int line) {
  unsigned long long number = 0;
  FILE *file = takt_pci_file(memory_path, name, "re");
  for (; file && line >= 0; line--)
    if (fscanf(file, "%llx%*[^\n]", &number) != 1)
      number = 0;
  if (file)
    fclose(file);
  return number;
}

/* Maps the ivshmem device whose memory begins with `magic`. */
static inline int takt_memory_find(struct takt_memory *memory, uint32_t magic) {
  glob_t found;
  int error = -ENODEV;
  if (glob("/sys/bus/pci/devices/*/resource2", 0, NULL, &found) != 0)
    return error;
  for (size_t index = 0; index < found.gl_pathc && error != 0; index++) {
    const char *path = found.gl_pathv[index];
    FILE *enable;
    int outcome;
    if (takt_pci_number(path, "vendor", 0) != 0x1af4 ||
        takt_pci_number(path, "device", 0) != 0x1110)
      continue;
    /* Firmware may leave the memory of a device without a driver turned off. */
    if (!takt_pci_number(path, "enable", 0) && (enable = takt_pci_file(path, "enable", "we"))) {
      fputs("1", enable);
      fclose(enable);
    }
    outcome = takt_memory_map(memory, path, takt_pci_number(path, "resource", 2), magic);
    if (outcome == 0)
      snprintf(memory->path, sizeof memory->path, "%s", path);
    if (outcome != -ENODEV)
      error = outcome;
  }
  globfree(&found);
  return error;
}

/* Opens the guest's channel, or with a `path` a file that stands in for it, and drops what the
 * host sent before. 0, -ENODEV (no channel), -EACCES (not root), -EBUSY (another program has it),
 * -EPROTONOSUPPORT (another version of the layout), or -EPROTO (damaged). */
static inline int takt_channel_open(struct takt_channel *channel, const char *path) {
  struct takt_memory *memory = &channel->memory;
  uint32_t slots, session;
  int error = path ? takt_memory_map(memory, path, 0, TAKT_CHANNEL_MAGIC)
                   : takt_memory_find(memory, TAKT_CHANNEL_MAGIC);
  if (error)
    return error;
  channel->slots = slots = takt_load(memory, TAKT_AT_SLOTS);
  channel->max_message_bytes = takt_load(memory, TAKT_AT_MAX_MESSAGE_BYTES);
  channel->slot_words = (channel->max_message_bytes + 4 + 63) / 64 * 16;
  if (takt_load(memory, TAKT_AT_VERSION) != TAKT_CHANNEL_VERSION)
    error = -EPROTONOSUPPORT;
  else if (slots == 0 || (slots & (slots - 1)) || channel->max_message_bytes > 65536 ||
           TAKT_AT_RINGS + 2 * (uint64_t)slots * channel->slot_words > memory->bytes / 4)
    error = -EPROTO;
  if (error) {
    takt_memory_close(memory);
    return error;
  }
  /* No page is touched for the first time in a real-time cycle. */
  for (size_t at = 0; at < memory->bytes / 4; at += 1024)
    __atomic_fetch_add((volatile uint32_t *)&memory->words[at], 0, __ATOMIC_RELAXED);

  channel->host_session = takt_load(memory, TAKT_AT_HOST_SESSION);
  channel->sent = takt_load(memory, TAKT_AT_GUEST_SENT);
  channel->room = 0;
  channel->taken = takt_load(memory, TAKT_AT_HOST_SENT);
  takt_store(memory, TAKT_AT_GUEST_TAKEN, channel->taken);
  session = takt_load(memory, TAKT_AT_GUEST_SESSION) + 1;
  takt_store(memory, TAKT_AT_GUEST_SESSION, session ? session : 1);
  return 0;
}

/* Lets another program open the channel. What was sent still arrives. */
static inline void takt_channel_close(struct takt_channel *channel) {
  takt_memory_close(&channel->memory);
}

#endif
