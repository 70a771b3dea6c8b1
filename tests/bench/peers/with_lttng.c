/* A scope is two tracepoints, and the first one carries its arguments or name. */
#if __has_include(<lttng/tracepoint.h>)
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

static inline void emit_scope(void) {
    lttng_ust_tracepoint(bench, begin);
    lttng_ust_tracepoint(bench, end);
}

static inline void emit_with_arguments(long id, const char *text) {
    lttng_ust_tracepoint(bench, request, id, text);
    lttng_ust_tracepoint(bench, end);
}

static inline void emit_named(const char *name) {
    lttng_ust_tracepoint(bench, named, name);
    lttng_ust_tracepoint(bench, end);
}

static inline void emit_counter(long value) {
    lttng_ust_tracepoint(bench, level, value);
}

#include "driver.h"
#endif
