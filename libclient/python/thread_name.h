/* Gives each thread in a capture the name that the threading module has for it. All of this needs the GIL. */
#pragma once

#include <Python.h>

#include "libclient/state.h"

#pragma GCC visibility push(hidden)

extern THREAD_LOCAL int n_events_until_naming;

void thread_name_refresh(void);

#pragma GCC visibility pop

/* Call this after an event, with no exception set. */
static inline void thread_name_follow(void) {
    if (UNLIKELY(--n_events_until_naming < 0))
        thread_name_refresh();
}
