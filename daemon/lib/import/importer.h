/*
 * An importer reads one format of another tool. To add one, write a file that defines an Importer, and add it
 * to the table in import.c. Gzip, pipes, sorting, nesting and limits are handled for it.
 */
#pragma once

#include "daemon/lib/import/input.h"
#include "daemon/lib/import/writer.h"

#define IMPORT_PROBE_SIZE 256

typedef struct Importer {
    const char *name; /* as messages show it */
    /* Tells the format by the first bytes after gunzip. A short file gives fewer than IMPORT_PROBE_SIZE. */
    bool (*probe)(const uint8_t *start, size_t size);
    /*
     * Reads the input from its start, until its end or until import_is_full(). A fault that costs only a part
     * of the file goes to import_count() or import_warn(). A file that holds no trace goes to
     * import_refuse().
     */
    bool (*read)(ImportInput *input, ImportWriter *writer, GError **error);
} Importer;
