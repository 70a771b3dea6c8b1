#include "daemon/runtime/host_clock.h"

#include <glib.h>

#include "daemon/lib/base/procfs.h"
#include "ipc/clock.h"

static gpointer read_offset(void *ret) {
    *(int64_t *)ret = procfs_clock_offset_ns();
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
