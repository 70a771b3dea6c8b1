/* Which loaded objects call the hooks, read from their dynamic sections. */
#pragma once

#include <link.h>
#include <stdbool.h>

bool imports_hook(const struct link_map *map);
/*
 * Warns if the object's calls go to other hooks than this library's. dlmopen() and RTLD_DEEPBIND bind them to
 * libc's empty hooks, and nothing shows that until the object has run.
 */
void warn_if_hooks_bypassed(const struct link_map *map);
/* Does the same for every object in every link namespace. */
void warn_of_all_bypassed_hooks(void);
