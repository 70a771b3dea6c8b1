/* Any bytes are either refused as a session's configuration file, or give options that `start` accepts. */
#include <stdlib.h>
#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/config/session_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_auto(Descriptor) file = memfd_create("conf", MFD_CLOEXEC);
    write_fully(file, data, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) pairs = session_file_read(path, &error);
    g_auto(SessionSpec) spec = { 0 };
    if (pairs ? error || !session_spec_parse(&spec, pairs, g_strv_length(pairs), NULL) : !error)
        abort();
    return 0;
}
