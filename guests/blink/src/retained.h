/* A value that outlasts a power cut. Never use it in the cycle. SPDX-License-Identifier: MIT */
#ifndef RETAINED_H
#define RETAINED_H

#include <stdbool.h>
#include <stdint.h>

/* 0 if there is no file yet. A file that cannot be read ends the program, and stays as it is. */
uint64_t retained_load(const char *path);

/* After a power cut, the file has the old value or the new one. A failure is only a warning. */
bool retained_save(const char *path, uint64_t value);

#endif
