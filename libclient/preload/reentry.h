/* How a hook's general path finds out that it runs in a signal handler, on top of a hook's fast path. */
#pragma once

#include "libclient/bindings.h"
#include "libclient/thread.h"

/*
 * The fast paths change their lists of open calls while they hold the thread's writer, so a held writer means
 * that the list must be left alone. If a handler has jumped out of the event, traced_enabled() notices and
 * frees the writer.
 */
static inline bool interrupts_event(void) {
    if (LIKELY(!this_thread.writer || !this_thread.writer->busy))
        return false;
    traced_enabled();
    return this_thread.writer && this_thread.writer->busy;
}
