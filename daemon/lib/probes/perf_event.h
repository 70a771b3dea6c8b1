/* Opens one perf event with the caller's rights, and explains the kernel's refusals. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "daemon/lib/base/error.h"

/* Returns an event that counts nothing. Its records have the layout and the clock that lib/perf expects. */
struct perf_event_attr perf_attributes(void);
/* Returns the descriptor, or -1 with errno set. */
int perf_open(struct perf_event_attr attributes, pid_t pid, int cpu, unsigned long flags);
/* Returns the number in a file of /proc or /sys. */
long perf_read_setting(const char *path, long otherwise);

bool perf_is_denial(int number);
/* Each sets an error that names the remedy, and returns false. */
bool perf_fail_to_open(GError **error, int number);
bool perf_fail_to_map(GError **error);

/* Each finds out whether the kernel would let the caller do it, and if not, says what it takes. */
bool perf_check_threads(GError **error);
bool perf_check_process(pid_t pid, GError **error);
/* Sampling system calls takes CAP_PERFMON, or kernel.perf_event_paranoid below 2. */
bool perf_may_sample_kernel(void);
