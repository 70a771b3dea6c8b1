#include "libclient/preload/calls/memory.h"

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define POOL_SIZE ((size_t)64 * 1024)

typedef struct Pool {
    _Atomic size_t used;
    _Alignas(16) char bytes[POOL_SIZE - 16];
} Pool;

#define MAX_MAPPING_ARGUMENTS 6

Range program_constants;
Heap program_heap;

static void *map(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Threads that find the pool empty together each start one, and all but the last go partly unused. */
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

/*
 * Under an auditor the dynamic linker calls malloc before libc may use brk(), so the arena starts in a block
 * from mmap(). Its unused top is found by taking a piece that is too large for a cache, and giving it back.
 */
static Range find_first_block(const Object *libc) {
    typeof(mallinfo2) *describe = (typeof(describe))object_function(libc, "mallinfo2");
    typeof(malloc) *take = (typeof(take))object_function(libc, "malloc");
    typeof(free) *give_back = (typeof(give_back))object_function(libc, "free");
    struct mallinfo2 before = describe && take && give_back ? describe() : (struct mallinfo2){ 0 };
    if (before.keepcost < 2 * GRAIN)
        return (Range){ 0 };
    void *piece = take(GRAIN);
    uintptr_t start = (uintptr_t)piece;
    bool is_from_top = piece && describe().keepcost < before.keepcost;
    give_back(piece);
    return is_from_top && !heap_holds(start) ? (Range){ start, before.keepcost - GRAIN } : (Range){ 0 };
}

void heap_note_start(void) {
    program_heap.brk_start = syscall(SYS_brk, 0);
}

void heap_find(const Object *libc) {
    Heap *heap = &program_heap;
    heap->brk_end = (const uintptr_t *)object_variable(libc, "__curbrk");
    heap->is_trusted = heap->brk_end && heap->brk_start;
    heap->first_block = find_first_block(libc);
}

/* Such calls take the start of a page, though not all in the same place. A false alarm only costs time. */
void heap_check_call(const uint64_t *arguments) {
    for (int i = 0; i < MAX_MAPPING_ARGUMENTS; i++)
        if (arguments[i] % GRAIN == 0 && heap_holds(arguments[i]))
            program_heap.is_trusted = false;
}

/*
 * The kernel copies the signal set before it refuses the unknown operation, so EINVAL means that it could.
 * Every sandbox allows this call, and it costs a fraction of process_vm_readv().
 */
bool kernel_can_read(uintptr_t address) {
    return address >= GRAIN && syscall(SYS_rt_sigprocmask, -1, address & ~(uintptr_t)7, NULL, 8) < 0 &&
           errno == EINVAL;
}
