/* Writes the small files of the state folder without blocking the main thread. */
#pragma once

#include "daemon/runtime/worker.h"

/* Replaces the file in one step, and logs a failure. Takes ownership of the path and the contents. */
void file_replace_on(Worker *worker, char *path, GBytes *contents);
/* Takes ownership of the path. */
void file_remove_on(Worker *worker, char *path);
