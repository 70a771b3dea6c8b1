/*
 * This folder is the library behind --functions, which records a span for each instrumented function. This
 * file keeps a thread's open functions.
 */
#include "libclient/preload/functions/frames.h"

#include <errno.h>
#include <sys/mman.h>

#include "libclient/preload/reentry.h"

#define FIRST_CAPACITY 1024

bool frames_grow(Frames *frames) {
    int saved_errno = errno;
    size_t capacity = frames->capacity ? 2 * frames->capacity : FIRST_CAPACITY;
    size_t size = capacity * sizeof(Frame);
    Frame *open = frames->open ? mremap(frames->open, frames->capacity * sizeof(Frame), size, MREMAP_MAYMOVE)
                               : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    if (open == MAP_FAILED)
        return false;
    frames->open = open;
    frames->capacity = capacity;
    return true;
}

void frames_release(Frames *frames) {
    munmap(frames->open, frames->capacity * sizeof(Frame));
    *frames = (Frames){ 0 };
}

/* An inlined copy calls the hook from another function, or from further into its own. */
static bool starts_machine_frame(const Frame *entering, Function *function) {
    uintptr_t offset = entering->hook_return - entering->function;
    uint32_t prologue = LOAD(function->prologue);
    if (offset >= LOAD(function->size) || (prologue && offset > prologue))
        return false;
    STORE(function->prologue, offset);
    return true;
}

/* The return address is in the entering function's own machine frame, so the search stays on its stack. */
__attribute__((no_sanitize("address"))) const uintptr_t *frame_return_slot(const Frame *entering) {
    for (size_t i = 0; i < MAX_FRAME_WORDS; i++)
        if (is_return_address(entering->sp[i], entering->call_site))
            return entering->sp + i;
    return entering->sp;
}

size_t frames_count_live(const Frames *frames, const Frame *entering, Function *function) {
    bool may_be_inlined = !starts_machine_frame(entering, function);
    const uintptr_t *slot = NULL;
    size_t n_live = frames->depth;
    for (size_t i = frames->depth; i-- > 0;) {
        const Frame *frame = &frames->open[i];
        if (may_be_inlined && frame->call_site == entering->call_site) {
            if (frame->sp > entering->sp)
                break;
            /* One place in one machine frame cannot be open twice. */
            if (frame->sp == entering->sp && frame->hook_return == entering->hook_return)
                return i;
            continue;
        }
        slot = slot ?: frame_return_slot(entering);
        if (frame_lies_above(frame, entering, slot))
            break;
        n_live = i;
    }

    if (slot && !may_be_inlined)
        STORE(function->return_slot, slot - entering->sp);
    if (n_live < frames->depth && lies_outside_signal_stack(frames->open[n_live].sp))
        return frames->depth;
    return n_live;
}

/*
 * In a recursion several frames have the same function. The one that is leaving is the outermost whose stack
 * pointer is not above the exit hook's.
 */
const Frame *frames_find_leaving(const Frames *frames, const Frame *leaving) {
    /* A function that jumps to the hook has given up its machine frame already. */
    bool is_tail_call = leaving->hook_return == leaving->call_site;
    const Frame *found = NULL;
    for (size_t i = frames->depth; i-- > 0;) {
        const Frame *frame = &frames->open[i];
        if (found && (is_tail_call ? frame->sp >= leaving->sp : frame->sp > leaving->sp))
            break;
        if (frame->function != leaving->function)
            continue;
        found = frame;
        if (!is_tail_call && frame->sp >= leaving->sp)
            break;
    }
    return found;
}
