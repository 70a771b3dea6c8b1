/* The daemon's view of a client's arena. Everything in it is untrusted, and is reached through checked
 * offsets. */
#pragma once

#include <sys/types.h>

#include "daemon/lib/capture/tables.h"
#include "ipc/arena.h"

typedef struct ArenaView {
    int fd;
    ino_t inode;
    size_t file_size;
    /*
     * To grow, the arena is mapped anew, and the former mapping stays until arena_view_unmap_former(). So
     * other draining threads can go on using it. The base is stored before the size, and loaded after it.
     */
    char *_Atomic base;
    _Atomic size_t mapped_size;
    GSList *former_mappings; /* struct iovec */
} ArenaView;

/* Takes ownership of the descriptor, and refuses one that could make a read fault. */
bool arena_view_open(ArenaView *view, int fd, GError **error);
void arena_view_close(ArenaView *view);

/* Returns NULL if the range lies outside the arena. Any draining thread may call this. */
void *arena_view_at(ArenaView *view, uint64_t position, size_t size);
/* Ends the life of every pointer that arena_view_at() has returned. */
void arena_view_unmap_former(ArenaView *view);
uint64_t arena_view_touched_bytes(const ArenaView *view);

/* A private copy of a site's entry. */
typedef struct SiteCopy {
    Site site;
    bool is_category;
    uint64_t position;
    char texts[NAME_N_TEXTS][NAME_MAX_LENGTH + sizeof(CUT_MARK)];
} SiteCopy;

bool arena_view_read_site(ArenaView *view, const ControlPage *control, uint32_t id, SiteCopy *ret);
