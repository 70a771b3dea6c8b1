/* Tells the user where the missing symbols of a file are to be had. */
#pragma once

#include "daemon/lib/symbols/object_file.h"

/* Returns a remedy, such as "install redis-tools-dbgsym, or set DEBUGINFOD_URLS". */
char *packages_advise(const ObjectFile *file);
