#include "libclient/preload/calls/callers.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <stdio.h>
#include <unwind.h>

#include "libclient/preload/calls/plan.h"
#include "libclient/preload/calls/thunk.h"

typedef struct Walk {
    Callers *callers;
    bool past_own_frames;
} Walk;

static __typeof__(&_Unwind_Backtrace) unwind;
static __typeof__(&_Unwind_GetIP) address_of_frame;

/*
 * The unwinder is loaded here because backtrace() would fail. Among objects loaded this early,
 * _dl_find_object() finds only those marked RTLD_NODELETE, and backtrace() loads libgcc without that flag.
 */
void callers_prepare(void) {
    void *libgcc = plan->n_frames > 1 ? dlopen(LIBGCC_S_SO, RTLD_NOW | RTLD_NODELETE) : NULL;
    address_of_frame = libgcc ? dlsym(libgcc, "_Unwind_GetIP") : NULL;
    unwind = address_of_frame ? dlsym(libgcc, "_Unwind_Backtrace") : NULL;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *context) {
    Walk *walk = context;
    Callers *callers = walk->callers;
    uintptr_t address = address_of_frame(frame);
    if (walk->past_own_frames && address != 0 && !is_thunk(address))
        callers->addresses[callers->count++] = address;
    walk->past_own_frames |= address == callers->addresses[0];
    return callers->count < plan->n_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void *register_caller(size_t position, uintptr_t address) {
    const Object *object = object_at(address);
    char key[32] = CALL_KEY_CALLER, detail[80];
    struct traced_site site = { .kind = TRACED_SITE_ARG, .category = "", .name = key };
    if (position > 0)
        snprintf(key, sizeof(key), CALL_KEY_CALLER " %zu", position + 1);
    if (object) {
        uint64_t offset = address - object->base;
        snprintf(detail, sizeof(detail), CALL_DETAIL_CODE "%" PRIx64 " %" PRIx64 " %" PRIx64, offset,
                 object->file_size, object->file_time);
        site.file = object->file;
        site.detail = detail;
        /* The table of names hashes the line but not the detail, so this spreads a file's callers over it. */
        site.line = (uint32_t)offset;
    }
    traced_site_enabled(&site);
    return site.entry;
}

void callers_find(Callers *callers, uintptr_t return_address) {
    callers->count = 1;
    callers->addresses[0] = is_thunk(return_address) ? thunk_return_address(return_address) : return_address;
    if (unwind)
        unwind(note_frame, &(Walk){ callers });
    for (size_t i = 0; i < callers->count; i++)
        callers->entries[i] = register_caller(i, callers->addresses[i]);
}

void callers_record(const Callers *callers) {
    for (size_t i = 0; i < callers->count; i++) {
        struct traced_site site = { callers->entries[i], "", CALL_KEY_CALLER, .kind = TRACED_SITE_ARG };
        traced_site_arg_pointer(&site, (const void *)callers->addresses[i]);
    }
}
