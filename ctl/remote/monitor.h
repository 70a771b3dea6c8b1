/*
 * A monitor feeds `ticks` and `top` with live spans. It follows a named session, or else starts a session of
 * its own, which the daemon deletes when the monitor's connection closes.
 */
#pragma once

#include "ctl/remote/connection.h"
#include "ctl/remote/live.h"
#include "daemon/lib/config/session_spec.h"

typedef struct Monitor {
    char *session;    /* --session, or after the start the name of the monitor's own */
    SessionSpec spec; /* with `given`, for session_selection_options */
    GPtrArray *given;

    Connection *connection; /* NULL for a named session */
    GArray *pids; /* (pid_t) those of --pid as the daemon numbers them, if nothing else was chosen */
    Live *live;
    int signal_fd;
    int64_t started_ns;
    bool has_ended;
} Monitor;

#define MONITOR_INIT                                                                                         \
    { .given = g_ptr_array_new_with_free_func(g_free), .signal_fd = -1 }
extern const Option monitor_options[];
#define MONITOR_OPTION_GROUPS(monitor)                                                                       \
    { session_selection_options, &(monitor)->spec, (monitor)->given }, {                                     \
        monitor_options, (monitor)                                                                           \
    }

void monitor_clear(Monitor *monitor);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Monitor, monitor_clear)

/* Watches all processes unless some were chosen. `own_option` is NULL, or a "name=value" for the monitor's
 * own session. */
bool monitor_start(Monitor *monitor, const char *verb, const char *own_option, SpanSink *sink,
                   GError **error);

typedef enum MonitorEvent {
    MONITOR_DATA, /* The sink may have been called. */
    MONITOR_DEADLINE,
    MONITOR_INPUT,
    MONITOR_RESIZE,
    MONITOR_INTERRUPT,
    MONITOR_END, /* The session ended, or all that --pid named did. This comes once. */
} MonitorEvent;

/* `deadline_ns` may be INT64_MAX, and `input_fd` -1. */
MonitorEvent monitor_wait(Monitor *monitor, int64_t deadline_ns, int input_fd);
/* Feeds the sink until the deadline, an interrupt or the end.
 * If the sink stops first, returns MONITOR_DATA. */
MonitorEvent monitor_run(Monitor *monitor, int64_t deadline_ns, const SpanSink *sink);
/* Stops the monitor's own session, and reads the events that are still on their way. A named session is left
 * alone. */
void monitor_finish(Monitor *monitor);
/* After MONITOR_END, fails if the daemon went away or the session failed. */
bool monitor_check_end(Monitor *monitor, GError **error);
