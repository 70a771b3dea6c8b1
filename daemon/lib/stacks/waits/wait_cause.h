/* Says in the capture's terms what a wait was for. */
#pragma once

#include "daemon/lib/capture/event.h"
#include "daemon/lib/stacks/waits/wait_records.h"

typedef struct WaitCause {
    WaitReason reason;
    char call[32];                    /* This is empty outside a system call. */
    char object[WAIT_TEXT_SIZE + 32]; /* This is empty if the object is unknown, or is an address. */
    uint64_t address;
    /*
     * The futex or the call names this thread, by its id in the waiting thread's pid namespace. The number
     * may be any data that happens to lie there, so it counts only if there is such a thread.
     */
    uint32_t holder;
    bool is_join;   /* If there is a holder, the wait is for its end. */
    bool is_shared; /* The holder may be in another process. */
} WaitCause;

/* The wait must be a blocked one. */
void wait_cause_find(const WaitRecord *wait, WaitCause *ret);
/* Returns the name of the waking thread, or the kind of the interrupt. */
const char *wait_waker_name(const WaitRecord *wait);
