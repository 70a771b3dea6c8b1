/*
 * A ring's writer and reader as two threads, for ThreadSanitizer. It knows memory by address, so the reader
 * must use the writer's own mapping. That holds one extent, whose three blocks go round and round.
 */
#include <sys/socket.h>

#include "daemon/client/ring_reader.h"
#include "ipc/message.h"
#include "libclient/thread.h"
#include "libclient/traced.h"

#define N_BYTES (200 * RING_BLOCK_SIZE)

static _Atomic bool has_read_enough;

static void *read_ring(void *context) {
    Ring *ring = context;
    for (size_t n_bytes = 0, n_read; n_bytes < N_BYTES; n_bytes += n_read, sched_yield()) {
        turn_prepare();
        turn_begin(0);
        ring_load_head(ring);
        g_assert_cmpstr(ring_drain(ring, SIZE_MAX, &n_read), ==, NULL);
    }
    /* relaxed: this must not order anything that the ring itself should */
    atomic_store_explicit(&has_read_enough, true, memory_order_relaxed);
    return NULL;
}

/* A process records while its hello waits for an answer, which here never comes. */
static void start_recording(void) {
    g_autofree char *folder = g_dir_make_tmp("traced-XXXXXX", NULL),
                    *path = g_build_filename(folder, "socket", NULL);
    struct sockaddr_un address;
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (message_address(path, &address) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(listener, 1) < 0)
        abort();
    g_setenv("TRACED_SOCKET", path, true);
    TRACED_MARK("first");
    unlink(path);
    rmdir(folder);
    home->control.gate = GATE_ON | 1;
    home->control.ring_limit = RING_MIN_LIMIT;
}

int main(void) {
    start_recording();
    const Writer *writer = this_thread.writer;
    uint64_t position = writer->units[0] * ARENA_UNIT;
    Client client = {
        .arena = { .base = writer->extents[0] - position,
                   .file_size = position + ARENA_UNIT,
                   .mapped_size = position + ARENA_UNIT },
        .subscribers = g_ptr_array_new(),
        .n_touched_bytes = UINT64_MAX,
    };
    Ring ring = { &client, position, writer->ring->tail, .states = g_ptr_array_new() };

    pthread_t reader;
    pthread_create(&reader, NULL, read_ring, &ring);
    for (unsigned i = 0; !atomic_load_explicit(&has_read_enough, memory_order_relaxed); i++) {
        TRACED_SCOPE("outer");
        TRACED_ARG("text", "of some length");
        TRACED_COUNTER_ADD("rounds", 1);
        if (i % 1000 == 0)
            sched_yield();
    }
    pthread_join(reader, NULL);

    return 0;
}
