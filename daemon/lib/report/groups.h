/* The flat view under --group-by: a row for each name and value. */
#pragma once

#include "daemon/lib/report/view.h"

bool view_groups(const Report *report, Result *result, GError **error);
