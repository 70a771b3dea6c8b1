/* Where each live thread of a session stood in its file when the daemon before this one ended. */
#pragma once

#include "daemon/lib/capture/capture.h"

typedef struct Bookmark {
    uint64_t n_events; /* kept and lost */
    uint64_t next_sequence;
    int64_t cursor_ns;
    uint32_t depth;
    OpenSpan open[CHUNK_MAX_FRAMES];
} Bookmark;

typedef struct Bookmarks Bookmarks;

Bookmarks *bookmarks_new(Capture *capture);
/* For chunks that are not in a file. Add each thread's last, with the count of all its events, kept and lost.
 */
Bookmarks *bookmarks_new_empty(const Tables *tables, int64_t end_ns);
void bookmarks_add(Bookmarks *bookmarks, const Tables *tables, const Chunk *last, uint64_t n_events);
void bookmarks_free(Bookmarks *bookmarks);

/* The id of the process with this identity, or 0. */
uint32_t bookmarks_process(const Bookmarks *bookmarks, uint64_t identity);
/* The caller frees it. A thread with no chunks gets an empty one. */
Bookmark *bookmarks_take(Bookmarks *bookmarks, uint32_t thread);
