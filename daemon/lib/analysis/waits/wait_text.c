#include "daemon/lib/analysis/waits/wait_text.h"

#include <inttypes.h>

const char *wait_reason_name(WaitReason reason) {
    static const char *const names[N_WAIT_REASONS] = {
        [WAIT_UNKNOWN] = "unknown",
        [WAIT_CPU] = "cpu",
        [WAIT_THROTTLED] = "throttled",
        [WAIT_LOCK] = "lock",
        [WAIT_CONDITION] = "condition",
        [WAIT_PIPE] = "pipe",
        [WAIT_SOCKET] = "socket",
        [WAIT_POLL] = "poll",
        [WAIT_DISK] = "disk",
        [WAIT_SYNC] = "sync",
        [WAIT_MINOR_FAULT] = "minor_fault",
        [WAIT_MAJOR_FAULT] = "major_fault",
        [WAIT_SLEEP] = "sleep",
        [WAIT_CHILD] = "child",
        [WAIT_GIL] = "gil",
        [WAIT_DEVICE] = "device",
    };
    return names[reason < N_WAIT_REASONS ? reason : WAIT_UNKNOWN];
}

ObjectText wait_object_text(const Value *object) {
    ObjectText result;
    result.text[0] = 0;
    if (object->type == VALUE_POINTER && object->natural)
        g_snprintf(result.text, sizeof(result.text), "0x%" PRIx64, object->natural);
    if (object->type != VALUE_STRING || object->size == 0)
        return result;

    /* The end of a long path says most. */
    size_t size = MIN(object->size, sizeof(result.text) - 1);
    memcpy(result.text, object->bytes + object->size - size, size);
    result.text[size] = 0;
    if (size < object->size)
        memcpy(result.text, "...", 3);
    for (const char *bad = result.text; !g_utf8_validate(bad, -1, &bad);)
        result.text[bad - result.text] = '?';
    return result;
}
