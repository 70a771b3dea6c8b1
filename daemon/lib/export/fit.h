/* --fit: finds the least --min-duration at which an export is small enough, by writing it to nowhere. */
#pragma once

#include "daemon/lib/export/export.h"

/* Narrows `query`, and adds to the export's remarks what that leaves out. The export's own query is not used.
 */
bool fit_query(const Export *export, ExportFunction *write, const ExportOptions *options, Query *query,
               GError **error);
