/* Finds tracedctl's companions: beside it in the build folder,
 * or under the prefix that it is installed in. */
#pragma once

#include "daemon/lib/base/error.h"

/* `installed` is relative to the folder of programs, as LIB_FROM_BIN "/x" is; `built` to the build folder. */
char *installation_find(const char *installed, const char *built, GError **error);
char *installation_daemon(GError **error);
/* Loads a module of ctl/meson.build for good, and returns the function that has the module's name. */
void *installation_load(const char *module, GError **error);

/* Puts a library first in LD_PRELOAD, or in another of the dynamic linker's lists. */
void environment_add_library(char ***environment, const char *variable, const char *path);
/* Puts a value first in a list that colons separate. */
void environment_prepend(char ***environment, const char *variable, const char *value);
