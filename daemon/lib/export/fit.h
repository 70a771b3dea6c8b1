/* --fit keeps the longest spans that fit in a size. */
#pragma once

#include "daemon/lib/export/exporter.h"

typedef struct FitTarget {
    int fd;
    const char *label;
    bool gzip;
    uint64_t max_bytes;
} FitTarget;

/* Writes the export, which needs no output of its own, and notes what had to be left out. */
bool fit_write(Export *export, const Exporter *exporter, FitTarget target, GError **error);
