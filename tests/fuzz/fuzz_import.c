/* Imports any bytes. What imports must give a capture that both timeline formats export. */
#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/export/export.h"
#include "daemon/lib/import/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void export_as(Capture *capture, char *format) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (!export_run(capture, &(Query){ 0 }, &(ExportOptions){ .format = format }, -1, "output", warnings,
                    NULL))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_auto(Descriptor) input = memfd_create("input", MFD_CLOEXEC);
    if (write_fully(input, data, size) != size || lseek(input, 0, SEEK_SET) != 0)
        abort();
    g_autoptr(Capture) capture = import_open(g_steal_fd(&input), "input", NULL);
    if (!capture)
        return 0;
    export_as(capture, "json");
    export_as(capture, "perfetto");
    return 0;
}
