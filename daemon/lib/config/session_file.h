/* A session's configuration file: INI, with the options of `start` as its keys. */
#pragma once

#include "daemon/lib/config/session_spec.h"

/* Returns checked "name=value" pairs. An error names the file and the line. */
GStrv session_file_read(const char *path, GError **error);
