/*
 * The event loop waits for readable descriptors, timers, and calls posted by other threads. The loop
 * belongs to the thread that made it, and loop_post() is the only function that other threads may call.
 */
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

/*
 * Aborts unless the caller is the loop's thread, or stands in for it under the main lock. Objects that the
 * main thread owns check with this.
 */
void loop_assert_thread(const Loop *loop);

/* Waits for something to happen, and handles it. */
void loop_turn(Loop *loop);
void loop_turn_until(Loop *loop, const bool *flag);
/* A callback that sets the bool at `flag`. */
void set_flag(void *flag);

/* Calls back for as long as the descriptor is readable. Free the watch before closing it. */
Watch *loop_watch(Loop *loop, int fd, Callback *callback, void *context);
void watch_free(Watch *watch);

/* Deadlines are CLOCK_MONOTONIC. A timer fires once; arming it again moves it. */
void timer_arm(Timer *timer, Loop *loop, int64_t deadline_ns);
/* Arms the timer unless it is armed for an earlier time. */
void timer_arm_by(Timer *timer, Loop *loop, int64_t deadline_ns);
void timer_disarm(Timer *timer);

/* Has the loop make the call. Any thread may post, and the calls keep their order. */
void loop_post(Loop *loop, Callback *callback, void *context);
