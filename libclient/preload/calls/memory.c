#include "libclient/preload/calls/memory.h"

#include <stdatomic.h>
#include <sys/mman.h>

#define POOL_SIZE ((size_t)64 * 1024)

typedef struct Pool {
    _Atomic size_t used;
    _Alignas(16) char bytes[POOL_SIZE - 16];
} Pool;

Range program_constants;

static void *map(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/*
 * Threads that find the pool empty together each start a new pool, which wastes a little memory but needs no
 * lock.
 */
void *allocate(size_t size) {
    static _Atomic(Pool *) current;
    size = (size + 15) & ~(size_t)15;
    if (size > POOL_SIZE / 4)
        return map(size);

    Pool *pool = atomic_load(&current);
    size_t offset = pool ? atomic_fetch_add(&pool->used, size) : POOL_SIZE;
    if (offset + size <= sizeof(pool->bytes))
        return pool->bytes + offset;
    if (!(pool = map(sizeof(Pool))))
        return NULL;
    pool->used = size;
    atomic_store(&current, pool);
    return pool->bytes;
}
