/*
 * A snapshot window is a stretch of a store's time on its way to a .traced file. It pins the chunks that
 * it needs, and while it is open it also pins those that arrive. So the store may wrap any number of times
 * before a worker has written the file.
 */
#pragma once

#include "daemon/lib/capture/file_writer.h"
#include "daemon/sink/flight/store.h"

typedef struct WindowRange {
    int64_t from_ns, to_ns;
    /* Of what a thread did before `focus_ns`, no more than this is taken; 0 means all. */
    uint64_t max_lead_bytes;
    int64_t focus_ns;
} WindowRange;

typedef struct SnapshotWindow {
    Store *store;
    WindowRange range;
    GPtrArray *chunks;    /* each lane's are in order */
    GHashTable *counters; /* what came before them */
    GBytes *tables;       /* NULL while it is open */
    uint64_t n_bytes;     /* of the chunks */
} SnapshotWindow;

SnapshotWindow *snapshot_window_open(Store *store, WindowRange range);
/* Offers a new chunk to each of the store's open windows. */
void snapshot_windows_offer(Store *store, StoredChunk *stored);
/* The window ends at `end_ns`, if that is earlier than planned. */
void snapshot_window_close(SnapshotWindow *window, const Tables *tables, int64_t end_ns);
void snapshot_window_free(SnapshotWindow *window);

/* Any thread may write a window once it is closed. `notice` may be NULL. */
bool snapshot_window_write_to(SnapshotWindow *window, const Notice *notice, int fd, bool compress,
                              FileTotals *ret, GError **error);
/* The same, compressed, to a file that appears whole or not at all. */
#define UNFINISHED_SUFFIX ".part"
bool snapshot_window_save(SnapshotWindow *window, const Notice *notice, const char *path, FileTotals *ret,
                          GError **error);
