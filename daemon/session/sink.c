#include "daemon/session/sink.h"

SharedChunk *shared_chunk_new(Chunk *chunk, uint32_t process) {
    return g_atomic_rc_box_dup(sizeof(SharedChunk), (&(SharedChunk){ chunk, process }));
}

SharedChunk *shared_chunk_ref(SharedChunk *shared) {
    return g_atomic_rc_box_acquire(shared);
}

static void free_chunk(void *shared) {
    chunk_free((Chunk *)((SharedChunk *)shared)->chunk);
}

void shared_chunk_unref(SharedChunk *shared) {
    g_atomic_rc_box_release_full(shared, free_chunk);
}

void *parts_add(GPtrArray *parts, size_t size) {
    /* The extra byte keeps an empty list from being NULL. */
    g_ptr_array_add(parts, g_malloc0(size + 1));
    return parts->pdata[parts->len - 1];
}
