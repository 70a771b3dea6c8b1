/* Any bytes as Chrome JSON. What imports must give a capture that opens and that both timeline formats
 * export. */
#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/export/export.h"
#include "daemon/lib/import/chrome/chrome.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void export_as(Capture *capture, char *format) {
    g_autoptr(GPtrArray) remarks = g_ptr_array_new_with_free_func(g_free);
    if (!export_run(capture, &(Query){ 0 }, &(ExportOptions){ .format = format }, -1, "output", remarks,
                    NULL))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_auto(Descriptor) input = memfd_create("input", MFD_CLOEXEC);
    g_auto(Descriptor) output = memfd_create("output", MFD_CLOEXEC);
    if (write_fully(input, data, size) != size || lseek(input, 0, SEEK_SET) != 0)
        abort();
    if (!import_json(input, "input", output, NULL))
        return 0;

    g_autoptr(Capture) capture = capture_open(g_steal_fd(&output), 0, "import", NULL);
    if (!capture)
        abort();
    export_as(capture, "json");
    export_as(capture, "perfetto");
    return 0;
}
