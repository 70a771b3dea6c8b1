#include "daemon/client/trim.h"

#include <fcntl.h>
#include <sys/mman.h>

typedef struct Trim {
    Client *client;
    guint ring;
    uint64_t start, end;
    uint64_t spared; /* the block that the writer is in */
} Trim;

static void trim_from(Client *client, guint first_ring);

static void punch(int fd, uint64_t start, uint64_t end) {
    if (start < end)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start));
}

static void free_pages(void *context) {
    const Trim *trim = context;
    int fd = trim->client->arena.fd;
    punch(fd, trim->start, MIN(trim->end, trim->spared));
    punch(fd, MAX(trim->start, trim->spared + RING_BLOCK_SIZE), trim->end);
}

static void finish(void *context) {
    g_autofree Trim *trim = context;
    Client *client = trim->client;
    ring_header(client->rings->pdata[trim->ring])->trimming = 0;
    if (!client->has_ended)
        trim_from(client, trim->ring);
    client_unref(client);
}

/*
 * A drained ring needs only its current block, because the writer's next choice starts again from the
 * lowest extent.
 */
static bool claim_extent(Ring *ring, Trim *trim) {
    RingHeader *header = ring_header(ring);
    uint32_t extent = header->n_touched - 1;
    if (extent == 0 || extent >= MIN(ring->n_trims_left + 1, RING_MAX_EXTENTS) || header->prepared)
        return false;

    /*
     * This store and the load of `switching` are sequentially consistent. So either the writer avoids this
     * extent, or its choice of a block is seen here.
     */
    header->trimming = extent;
    if (header->switching || header->head != ring->tail) {
        header->trimming = 0;
        return false;
    }
    atomic_compare_exchange_strong(&header->n_touched, &(uint32_t){ extent + 1 }, extent);
    ring->n_trims_left = extent - 1;
    trim->start = header->extents[extent] * ARENA_UNIT;
    trim->end = trim->start + ring_extent_size(extent);
    trim->spared = ring->tail / RING_BLOCK_SIZE * RING_BLOCK_SIZE;
    return true;
}

static void trim_from(Client *client, guint first_ring) {
    /* A sync compares the bytes that it reads with the pages that exist, so no page may go in between. */
    for (guint i = first_ring; i < client->rings->len && client->schedule.syncs.length == 0; i++) {
        Trim trim = { .client = client, .ring = i };
        if (claim_extent(client->rings->pdata[i], &trim)) {
            client_ref(client);
            worker_submit(client->runtime->chore_worker, free_pages, finish, g_memdup2(&trim, sizeof(trim)));
            return;
        }
    }
    client->is_trimming = false;
    client_count_memory(client);
    /* An idle client then costs the daemon two pages. */
    if (client->schedule.polling == CLIENT_PARKED)
        madvise(client->arena.base, client->arena.mapped_size, MADV_DONTNEED);
}

void trim_client(Client *client) {
    if (client->is_trimming)
        return;
    for (guint i = 0; i < client->rings->len; i++) {
        Ring *ring = client->rings->pdata[i];
        ring->n_trims_left =
            ring->was_busy && client->schedule.polling != CLIENT_PARKED ? 0 : RING_MAX_EXTENTS;
        ring->was_busy = false;
    }
    client->is_trimming = true;
    trim_from(client, 0);
}
