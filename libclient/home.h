/* The way to the process's state, for code that may run before the constructor or after a fork. */
#pragma once

#include "libclient/state.h"

/* Finds or makes the state, and makes it this process's own after a fork.
 * Returns NULL if there is no memory. */
__attribute__((visibility("hidden"))) Home *home_get(void);
