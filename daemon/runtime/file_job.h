/*
 * Writes the small files of the state folder without blocking the main thread. A file is on the disk, and not
 * only in the page cache, once its job is done. A write that fails is logged and tried again every second,
 * until it succeeds or a later job for the same path replaces it.
 */
#pragma once

#include "daemon/runtime/worker.h"

/* Replaces the file in one step. Takes ownership of the path and the contents. */
void file_replace_on(Worker *worker, char *path, GBytes *contents);
/* Takes ownership of the path. */
void file_remove_on(Worker *worker, char *path);
/* Returns why the latest contents of the file are not on the disk, or NULL if no write has failed. */
const char *file_failure(const char *path);
/* At shutdown, has each failed write tried for the last time. */
void file_jobs_finish(void);
