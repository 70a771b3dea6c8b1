/* The system calls in which a thread can wait. */
#pragma once

#include "daemon/lib/capture/event.h"
#include "daemon/lib/stacks/waits/wait_records.h"

typedef struct SystemCall {
    long number;
    const char *name;
    WaitReason reason; /* This is WAIT_UNKNOWN where the descriptor decides. */
    CallOperand operand;
} SystemCall;

/* Returns NULL for a call that seldom waits. */
const SystemCall *system_call_find(long number);
