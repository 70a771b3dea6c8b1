/*
 * Looks from outside at a thread that is waiting now, and gives what scheduler.bpf.c would have noted. That
 * serves for a wait that has not ended, for one that began before the recording, and for callers who may not
 * load BPF.
 */
#pragma once

#include "daemon/lib/stacks/process_stacks.h"
#include "daemon/lib/stacks/waits/wait_records.h"

/*
 * Fills in the call, flags and object of `wait`, and returns the stack, which the caller frees. Returns NULL
 * and sets errno if the thread may not be read, or to EAGAIN if it is not waiting.
 */
StackRecord *wait_look(ProcessStacks *process, pid_t tid, PythonThread *python, WaitRecord *wait);
/* Unwinds a record from either source. Returns whether the stack has Python frames. */
bool stack_record_unwind(const StackRecord *record, ProcessStacks *process, pid_t tid, PythonThread *python,
                         RawStack *ret);
