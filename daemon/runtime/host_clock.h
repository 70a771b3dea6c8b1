/* What the kernel says about the clocks that clients use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns what the daemon's own time namespace adds to CLOCK_MONOTONIC. */
int64_t host_clock_offset_ns(void);
/* Returns false once the kernel has found the CPU's counter unstable, or if it never used it. */
bool host_clock_trusts_counter(void);
