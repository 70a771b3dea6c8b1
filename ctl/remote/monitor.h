/* What `ticks` and `top` watch: a named session, or else one of their own that lasts as long as they do. */
#pragma once

#include "ctl/remote/connection.h"
#include "ctl/remote/live.h"
#include "daemon/lib/config/session_spec.h"

typedef struct Monitor {
    char *session;    /* the option; once it has started, also the name of its own */
    SessionSpec spec; /* with `given`, for session_selection_options */
    GPtrArray *given;

    Connection *connection; /* NULL for a named session */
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

/* With no choice of processes it takes all. `own_option` is NULL, or a "name=value" for its own session. */
bool monitor_start(Monitor *monitor, const char *verb, const char *own_option, SpanSink *sink,
                   GError **error);

typedef enum MonitorEvent {
    MONITOR_DATA, /* the sink may have been called */
    MONITOR_DEADLINE,
    MONITOR_INPUT,
    MONITOR_RESIZE,
    MONITOR_INTERRUPT,
    MONITOR_END, /* of the session, or of all that --pid named; it comes once */
} MonitorEvent;

/* `deadline_ns` may be INT64_MAX, and `input_fd` -1. */
MonitorEvent monitor_wait(Monitor *monitor, int64_t deadline_ns, int input_fd);
/* Feeds the sink until the deadline, an interrupt, the end, or its `stop`; returns which, the last as DATA.
 */
MonitorEvent monitor_run(Monitor *monitor, int64_t deadline_ns, const SpanSink *sink);
/* Stops its own session, which brings in what is still on its way. A named session is left alone. */
void monitor_finish(Monitor *monitor);
/* After MONITOR_END: fails if the daemon went away or the session failed. */
bool monitor_check_end(Monitor *monitor, GError **error);
