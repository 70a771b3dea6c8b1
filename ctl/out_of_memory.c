/*
 * Ends tracedctl with one line when memory runs out. Left to themselves, GLib aborts, yajl crashes, and
 * protobuf-c and zstd return the same failure as for damaged input, which would give a wrong result. None of
 * them but GLib has a hook for all its allocations, and GLib needs memory to call its own. So this file
 * stands between them and the allocator. It finds that by dlsym(), so that a preloaded allocator keeps
 * working.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "ctl/cli/cli.h"

#define EXPORTED __attribute__((visibility("default")))

/* Every thread finds the same address, so the order of these accesses does not matter. */
#define NEXT(function)                                                                                       \
    ({                                                                                                       \
        static void *_Atomic next;                                                                           \
        void *address = atomic_load_explicit(&next, memory_order_relaxed);                                   \
        if (!address)                                                                                        \
            atomic_store_explicit(&next, address = dlsym(RTLD_NEXT, #function), memory_order_relaxed);       \
        (__typeof__(&(function)))address;                                                                    \
    })

static _Noreturn void give_up(void) {
    static const char line[] =
        "tracedctl: out of memory; raise its limit (ulimit -v), or read less of the capture "
        "with --from, --to or --filter\n";
    /* Several threads may run out at once. The first ends the process, and the others wait for that. */
    static atomic_flag is_said = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_said))
        pause();
    (void)!write(STDERR_FILENO, line, sizeof(line) - 1);
    _exit(cli_failure_status);
}

static void *checked(void *memory, size_t size) {
    if (!memory && size > 0)
        give_up();
    return memory;
}

EXPORTED void *malloc(size_t size) {
    return checked(NEXT(malloc)(size), size);
}

EXPORTED void *calloc(size_t nmemb, size_t size) {
    return checked(NEXT(calloc)(nmemb, size), nmemb && size);
}

EXPORTED void *realloc(void *ptr, size_t size) {
    return checked(NEXT(realloc)(ptr, size), size);
}

/* GLib's slice allocator takes its pages from here. */
EXPORTED int posix_memalign(void **memptr, size_t alignment, size_t size) {
    int result = NEXT(posix_memalign)(memptr, alignment, size);
    if (result == ENOMEM)
        give_up();
    return result;
}
