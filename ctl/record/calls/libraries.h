/* What can be learnt of a program's libraries before it runs. Each list holds paths. */
#pragma once

#include <glib.h>

/* Empty for NULL, a script or a static program. */
GPtrArray *libraries_linked_with(const char *program);
/* The files that each LIB stands for: among the linked ones, or else among those that could be loaded later.
 */
GPtrArray *libraries_find(const GPtrArray *wanted, const GPtrArray *linked);
/* The bytes of thread-local storage that they need together. */
size_t libraries_tls_size(const GPtrArray *paths);
