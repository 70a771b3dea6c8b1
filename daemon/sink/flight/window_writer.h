/*
 * Writes a closed window as a capture that stands alone. Chunks that cross the window's edges are cut, and
 * what came before the window is put ahead of them (see window_past.h). Any thread may write a window, any
 * number of times.
 */
#pragma once

#include "daemon/lib/capture/file_writer.h"
#include "daemon/sink/flight/snapshot_window.h"

#define UNFINISHED_SUFFIX ".part"

/* `notice` may be NULL. */
bool snapshot_window_write_to(const SnapshotWindow *window, const Notice *notice, int fd, bool compress,
                              FileTotals *ret, GError **error);
/* Does the same, compressed, to a file that appears whole or not at all. It returns once the file is on the
 * disk. */
bool snapshot_window_save(const SnapshotWindow *window, const Notice *notice, const char *path,
                          FileTotals *ret, GError **error);
