#include "daemon/runtime/host_clock.h"

#include <glib.h>

#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

static gpointer read_offset(void *ret) {
    g_autofree char *text = NULL;
    if (g_file_get_contents("/proc/self/timens_offsets", &text, NULL, NULL) &&
        g_str_has_prefix(text, "monotonic")) {
        char *rest;
        int64_t seconds = g_ascii_strtoll(text + strlen("monotonic"), &rest, 10);
        *(int64_t *)ret = seconds * NS_PER_S + g_ascii_strtoll(rest, NULL, 10);
    }
    return ret;
}

int64_t host_clock_offset_ns(void) {
    static GOnce once = G_ONCE_INIT;
    static int64_t offset_ns;
    return *(int64_t *)g_once(&once, read_offset, &offset_ns);
}

bool host_clock_trusts_counter(void) {
    g_autofree char *source = NULL;
    return g_file_get_contents(CLOCK_SOURCE_PATH, &source, NULL, NULL) &&
           g_str_equal(source, COUNTER_CLOCK_SOURCE);
}
