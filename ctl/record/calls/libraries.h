/* What can be learnt of a program's libraries before it runs. Each list holds paths. */
#pragma once

#include <glib.h>

/* Returns an empty list for NULL, a script or a static program. */
GPtrArray *libraries_linked_with(const char *program);
/*
 * Returns the files that each LIB stands for: among the linked libraries, or else among all that could be
 * loaded.
 */
GPtrArray *libraries_find(const GPtrArray *wanted, const GPtrArray *linked);
/* Returns the bytes of thread-local storage that the libraries need together. */
size_t libraries_tls_size(const GPtrArray *paths);
