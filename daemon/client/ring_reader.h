/* The reading side of a ring: copies each block, checks its records, and hands the events to the taps. */
#pragma once

#include "daemon/client/client.h"
#include "daemon/client/record_cursor.h"

struct Ring {
    Client *client;
    uint64_t position; /* of its header */
    uint64_t tail;
    GPtrArray *taps; /* one for each session that has met its present thread */

    uint32_t serial, tid, host_tid;
    uint64_t header_name[THREAD_NAME_SIZE / 8]; /* as last seen there; /proc may have told a newer one */
    char name[THREAD_NAME_SIZE];
    bool exited;

    RecordCursor cursor;
    uint64_t n_lost, n_interrupted;

    bool was_busy;
    uint32_t n_trims_left;
};

/* Valid until the arena's mapping next grows. */
static inline RingHeader *ring_header(const Ring *ring) {
    return (RingHeader *)(ring->client->arena.base + ring->position);
}

void ring_free(Ring *ring);

/* These note what is malformed in client->fault. */
void rings_discover(Client *client);
/* Returns the bytes read, or 1 if there was only loss to read. */
size_t ring_drain(Ring *ring, size_t max_blocks);
size_t rings_read_ringless_loss(Client *client);
/* For a dead writer: the spans that were open if it died in a gap, and its name. */
void ring_read_last_words(Ring *ring);

/* Passes on a change of the thread's name, or its exit, that the header tells of. */
void ring_check_thread(Ring *ring);
void rings_apply_task_names(Client *client, const GArray *tasks);
/* Notes a name for the ring's present thread. It need not be terminated. */
void ring_set_name(Ring *ring, const void *name);
