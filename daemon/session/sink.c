#include "daemon/session/sink.h"

#include <stdatomic.h>

/* The count is not GLib's, because ThreadSanitizer cannot see the ordering inside that library. */
typedef struct CountedChunk {
    SharedChunk shared;
    atomic_uint n_references;
} CountedChunk;

SharedChunk *shared_chunk_new(Chunk *chunk, uint32_t process) {
    return g_memdup2(&(CountedChunk){ { chunk, process }, 1 }, sizeof(CountedChunk));
}

SharedChunk *shared_chunk_ref(SharedChunk *shared) {
    /* The caller holds a reference already, so this one needs no ordering. */
    atomic_fetch_add_explicit(&((CountedChunk *)shared)->n_references, 1, memory_order_relaxed);
    return shared;
}

void shared_chunk_unref(SharedChunk *shared) {
    /* Each holder releases its reads of the chunk, and the last acquires them all before it frees it. */
    if (atomic_fetch_sub_explicit(&((CountedChunk *)shared)->n_references, 1, memory_order_acq_rel) > 1)
        return;
    chunk_free((Chunk *)shared->chunk);
    g_free(shared);
}

void *parts_add(GPtrArray *parts, size_t size) {
    /* The extra byte keeps an empty list from being NULL. */
    g_ptr_array_add(parts, g_malloc0(size + 1));
    return parts->pdata[parts->len - 1];
}
