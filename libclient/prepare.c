/* traced_thread_prepare(): does ahead of time all that could make an event wait. */
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "libclient/arena.h"
#include "libclient/contact.h"
#include "libclient/names.h"
#include "libclient/thread.h"

/* A prepared ring cannot grow. This much holds some milliseconds of events at the very highest rate. */
#define PREPARED_EXTENTS 4
#define PREPARED_STACK_SIZE 8192

static size_t wanted_extents(void) {
    size_t limit = LOAD(home->control.ring_limit), n = 0;
    for (size_t size = 0; size < limit && n < RING_MAX_EXTENTS; n++)
        size += ring_extent_size(n);
    return limit == RING_DEFAULT_LIMIT ? PREPARED_EXTENTS : n;
}

static int prepare_ring(void) {
    HOLD_STATE_LOCK();
    if (!home->state.arena.attached) {
        int fd = arena_create();
        if (fd < 0)
            return -fd;
        arena_keep_descriptor(fd);
    }
    Writer *writer = thread_equip();
    if (!writer)
        return errno;
    if (!atomic_exchange(&writer->ring->prepared, true))
        atomic_fetch_add(&home->control.n_prepared, 1);
    writer->prepared = true;

    int r = 0;
    while (r == 0 && writer->n_extents < wanted_extents())
        r = ring_map_extent(writer) ? 0 : errno;
    for (uint32_t i = 0; i < writer->n_extents; i++)
        touch_pages(writer->extents[i], ring_extent_size(i));
    touch_pages(home, offsetof(Home, control) + sizeof(ControlPage));
    return r;
}

static bool object_holds(const struct dl_phdr_info *object, uintptr_t address) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

/* Every object that has sites refers to the gate by name. */
static bool object_has_sites(const struct dl_phdr_info *object) {
    uintptr_t names = 0, size = 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        for (; object->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
            size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
        }
    }
    /* The dynamic linker relocates the entry only where it can write to it. */
    if (!object_holds(object, names))
        names += object->dlpi_addr;
    return names && size > 0 && memmem((const void *)names, size, "traced_gate", sizeof("traced_gate"));
}

/* A site's first hit writes to its object's data, reads its strings, and runs our code and libc's. */
static int populate_object(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *caller) {
    if (!object_holds(object, (uintptr_t)caller) && !object_holds(object, (uintptr_t)populate_object) &&
        !object_holds(object, (uintptr_t)madvise) && !object_has_sites(object))
        return 0;

    size_t page_size = home->state.page_size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_filesz;
        /* Populate page by page, because part of a writable segment is made read-only after relocation. */
        for (uintptr_t page = start & -page_size; segment->p_type == PT_LOAD && page < end; page += page_size)
            if (!(segment->p_flags & PF_W) || madvise((void *)page, page_size, MADV_POPULATE_WRITE) < 0)
                madvise((void *)page, page_size, MADV_POPULATE_READ);
    }
    return 0;
}

__attribute__((noinline)) static void touch_stack(void) {
    char stack[PREPARED_STACK_SIZE];
    explicit_bzero(stack, sizeof(stack));
}

int traced_thread_prepare(void) {
    if (!home_get() || holds_state_lock)
        return ENOMEM;
    int saved_errno = errno;
    /* Contact the daemon first, because a hello may need a new arena, whose pages are all untouched. */
    if (LOAD(home->control.gate) == GATE_ALONE)
        STORE(home->state.retry_at_ns, 1);
    contact_maintain(monotonic_ns());

    int r = prepare_ring();
    if (r == 0 && !names_prepare())
        r = ENOMEM;
    /* The daemon must not sleep while it relies on this thread to wake it. */
    contact_wake_daemon();
    dl_iterate_phdr(populate_object, __builtin_return_address(0));
    touch_stack();
    errno = saved_errno;
    return r;
}
