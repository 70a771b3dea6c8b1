/* --fit finds the least --min-duration at which an export is small enough. */
#pragma once

#include "daemon/lib/export/exporter.h"

/* Narrows `query`, which must be the export's own, and warns of what that leaves out. */
bool fit_query(Export *export, const Exporter *exporter, uint64_t max_bytes, bool gzip, Query *query,
               GError **error);
