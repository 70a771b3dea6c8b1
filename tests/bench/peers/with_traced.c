#include <traced.h>

static inline void emit_scope(void) {
    TRACED_SCOPE("empty");
}

static inline void emit_with_arguments(long id, const char *text) {
    TRACED_SCOPE("request");
    TRACED_ARG("id", id);
    TRACED_ARG("path", text);
}

static inline void emit_named(const char *name) {
    traced_begin("bench", name);
    traced_end();
}

static inline void emit_counter(long value) {
    TRACED_COUNTER_SET("level", value);
}

#include "driver.h"
