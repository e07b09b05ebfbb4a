/* SPDX-License-Identifier: MIT */
#include "retained.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* Raise the version when the content changes, and go on reading the earlier ones. */
#define HEADING "version 1 blinks "

uint64_t retained_load(const char *path) {
  uint64_t value;
  char rest;
  FILE *file = fopen(path, "r");
  if (!file && errno == ENOENT)
    return 0;
  if (!file)
    err(1, "cannot read %s", path);
  if (fscanf(file, HEADING "%" SCNu64 " %c", &value, &rest) != 1)
    errx(1, "%s is not as in \"" HEADING "42\"; mend it, or remove it to start from 0", path);
  fclose(file);
  return value;
}

static bool sync_and_close(int descriptor) {
  const bool is_synced = fsync(descriptor) == 0;
  return close(descriptor) == 0 && is_synced;
}

bool retained_save(const char *path, uint64_t value) {
  char draft[PATH_MAX];
  snprintf(draft, sizeof draft, "%s.new", path);
  int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  bool is_saved = descriptor >= 0;
  if (is_saved) {
    is_saved = dprintf(descriptor, HEADING "%" PRIu64 "\n", value) > 0;
    is_saved &= sync_and_close(descriptor);
  }
  /* The new name is on the disk only once its folder is. */
  is_saved = is_saved && rename(draft, path) == 0 &&
             (descriptor = open(dirname(draft), O_RDONLY)) >= 0 && sync_and_close(descriptor);
  if (!is_saved)
    warn("cannot save %s", path);
  return is_saved;
}
