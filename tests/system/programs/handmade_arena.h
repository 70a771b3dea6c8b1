/* An arena laid out by hand, for clients that must be able to break the rules that libtraced keeps. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ipc/hello.h"
#include "ipc/records.h"

#define ARENA_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define NAMES_UNIT 1
#define FIRST_RING_UNIT 2
#define FIRST_BLOCK (FIRST_RING_UNIT * ARENA_UNIT + RING_BLOCK_SIZE)
#define SITE_STEP 4 /* between the ids of sites, which leaves room for a short name */

static inline int sealed_memfd(size_t size, int seals) {
    int fd = memfd_create("handmade", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || fcntl(fd, F_ADD_SEALS, seals) < 0)
        abort();
    return fd;
}

static inline ControlPage *arena_map(int fd, size_t size) {
    ControlPage *control = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        abort();
    control->segments[0] = NAMES_UNIT;
    return control;
}

static inline void *arena_at(ControlPage *control, uint64_t position) {
    return (char *)control + position;
}

static inline NameEntry *arena_add_site(ControlPage *control, uint32_t id, uint8_t kind, const char *name) {
    NameEntry *entry = arena_at(control, NAMES_UNIT * ARENA_UNIT + id * NAME_ALIGN);
    *entry = (NameEntry){ .id = id, .kind = kind, .lengths[NAME_NAME] = strlen(name) };
    memcpy(entry->texts, name, entry->lengths[NAME_NAME]);
    return entry;
}

/* An empty ring, whose first block follows its header. */
static inline RingHeader *arena_add_ring(ControlPage *control, uint32_t unit) {
    RingHeader *ring = arena_at(control, unit * ARENA_UNIT);
    ring->head = ring->tail = unit * ARENA_UNIT + RING_BLOCK_SIZE;
    ring->magic = RING_MAGIC;
    ring->previous_ring = control->last_ring;
    control->last_ring = unit;
    return ring;
}

/* Returns where the next record goes. The frames are left as they are. */
static inline uint64_t *put_sync(uint64_t *at, const RingSync *sync) {
    size_t n_frames = sync->depth < RING_MAX_FRAMES ? sync->depth : RING_MAX_FRAMES;
    size_t n_words = words_for(sizeof(*sync) + n_frames * sizeof(RingFrame));
    *at++ = note_word(NOTE_SYNC, n_words);
    memcpy(at, sync, sizeof(*sync));
    return at + n_words;
}
