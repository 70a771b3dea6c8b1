/*
 * Automatic tracing of calls. A hook slows the whole interpreter, so it is installed only while a session
 * records the process. Between sessions a sleeping thread watches for the next. All of this needs the GIL.
 */
#pragma once

#include <stdbool.h>

/* Switches tracing on or off. Returns false with an exception set. */
bool calls_trace(bool on);
/* Makes spans of garbage collections from now on. Returns false with an exception set. */
bool calls_watch_collections(void);
