/* Texts that the project's own hooks send to the daemon. They are not events, so no filter drops them. */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Each returns false if nothing records the process, or if the thread's ring has no room just now. */
bool traced_warn(const char *text);
bool traced_name_thread(const char *name);

#pragma GCC visibility pop
