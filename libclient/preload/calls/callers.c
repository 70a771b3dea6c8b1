#include "libclient/preload/calls/callers.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <stdio.h>
#include <unwind.h>

#include "libclient/preload/calls/plan.h"
#include "libclient/preload/calls/thunk.h"

typedef struct Walk {
    uintptr_t *callers;
    size_t n_callers;
    bool past_own_frames;
} Walk;

static __typeof__(&_Unwind_Backtrace) unwind;
static __typeof__(&_Unwind_GetIP) address_of_frame;

/*
 * backtrace() would not do. Of what is loaded this early, _dl_find_object() and so the unwinder can find only
 * what is never to be unloaded, and neither the libgcc that it loads nor this namespace's libc is.
 */
void callers_prepare(void) {
    void *libgcc = plan->n_frames > 1 ? dlopen(LIBGCC_S_SO, RTLD_NOW | RTLD_NODELETE) : NULL;
    address_of_frame = libgcc ? dlsym(libgcc, "_Unwind_GetIP") : NULL;
    unwind = address_of_frame ? dlsym(libgcc, "_Unwind_Backtrace") : NULL;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *context) {
    Walk *walk = context;
    uintptr_t address = address_of_frame(frame);
    if (walk->past_own_frames && address != 0 && !is_thunk(address))
        walk->callers[walk->n_callers++] = address;
    walk->past_own_frames |= address == walk->callers[0];
    return walk->n_callers < plan->n_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

size_t callers_find(uintptr_t *callers, uintptr_t return_address) {
    Walk walk = { callers, 1 };
    callers[0] = is_thunk(return_address) ? thunk_return_address(return_address) : return_address;
    if (unwind)
        unwind(note_frame, &walk);
    return walk.n_callers;
}

static void record_caller(const char *key, uintptr_t address) {
    const Object *object = object_at(address);
    struct traced_site site = { .kind = TRACED_SITE_ARG, .category = "", .name = key };
    char detail[80];
    if (object) {
        uint64_t offset = address - object->base;
        snprintf(detail, sizeof(detail), CALL_DETAIL_CODE "%" PRIx64 " %" PRIx64 " %" PRIx64, offset,
                 object->file_size, object->file_time);
        site.file = object->file;
        site.detail = detail;
        /* Spreads the sites over the table of names, which hashes the line but not the detail. */
        site.line = (uint32_t)offset;
    }
    traced_site_arg_pointer(&site, (const void *)address);
}

void callers_record(const uintptr_t *callers, size_t n_callers) {
    char key[32] = CALL_KEY_CALLER;
    for (size_t i = 0; i < n_callers; i++) {
        if (i > 0)
            snprintf(key, sizeof(key), CALL_KEY_CALLER " %zu", i + 1);
        record_caller(key, callers[i]);
    }
}
