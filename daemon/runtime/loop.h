/* The event loop of the drain thread: readable descriptors, timers, and calls posted by other threads. */
#pragma once

#include "daemon/lib/config/daemon_settings.h"

typedef struct Loop Loop;
typedef struct Watch Watch;
typedef void Callback(void *context);

typedef struct Timer {
    Callback *callback;
    void *context;
    int64_t deadline_ns;
    GSequenceIter *position; /* NULL while it is not armed */
} Timer;

Loop *loop_new(LoopChoice choice, GError **error);
/* Runs the calls that are still posted. */
void loop_free(Loop *loop);
const char *loop_backend_name(const Loop *loop);

/* Waits for something to happen, and handles it. */
void loop_turn(Loop *loop);

/* Calls back for as long as the descriptor is readable. Free the watch before closing it. */
Watch *loop_watch(Loop *loop, int fd, Callback *callback, void *context);
void watch_free(Watch *watch);

/* Deadlines are CLOCK_MONOTONIC. A timer fires once; arming it again moves it. */
void timer_arm(Timer *timer, Loop *loop, int64_t deadline_ns);
void timer_disarm(Timer *timer);

/* From any thread: has the loop make the call. Calls keep their order. */
void loop_post(Loop *loop, Callback *callback, void *context);
