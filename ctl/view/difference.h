/* A diff as a file for a pull request: Markdown, or a differential flame graph. */
#pragma once

#include "daemon/lib/report/difference.h"

/* Refuses a name whose extension stands for neither format. */
bool difference_check_path(const char *path, GError **error);
/* Only a flame graph needs `last_run`, which is B's. "-" is Markdown on standard output. */
bool difference_write_file(const DiffView *view, const Profile *last_run, const char *path, GError **error);
