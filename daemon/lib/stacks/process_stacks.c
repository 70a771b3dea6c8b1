#include "daemon/lib/stacks/process_stacks.h"

#include "daemon/lib/symbols/python/merge.h"

void process_stacks_init(ProcessStacks *process, pid_t pid, const ProcessStacks *parent, ObjectFiles *files,
                         Leftovers *leftovers) {
    *process = (ProcessStacks){ pid, address_space_new(pid, parent ? parent->space : NULL, files, leftovers),
                                leftovers };
}

void process_stacks_clear(ProcessStacks *process) {
    g_clear_pointer(&process->python, python_free);
    g_clear_pointer(&process->space, address_space_free);
}

static const ObjectFile *find_interpreter(const RawStack *stack) {
    for (unsigned i = 0; i < stack->depth; i++)
        if (stack->frames[i].kind == RAW_NATIVE && ((ObjectFile *)stack->frames[i].owner)->is_python)
            return stack->frames[i].owner;
    return NULL;
}

static bool read_python_now(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                            RawStack *stack) {
    ProcessStat stat;
    if (!thread->inner_tid)
        thread->inner_tid = procfs_stat(tid, &stat) ? stat.inner_pid : tid;
    PythonRecipe recipe;
    if (!python_find_thread(process->python, thread->inner_tid, &recipe))
        return false;
    thread->recipe = recipe;
    PythonFrames frames;
    python_copy_frames(process->python, &recipe, &frames);
    return python_merge(process->python, &frames, &copy->stack, stack);
}

bool process_stacks_take(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                         const PythonFrames *frames, RawStack *ret) {
    unwind(process->space, copy, ret);
    if (ret->depth == 0)
        raw_stack_push(ret, (RawFrame){ RAW_LABEL, .owner = "[unknown]" });
    const ObjectFile *interpreter = find_interpreter(ret);
    if (interpreter && !process->has_tried_python)
        process->python = python_new(process->pid, interpreter,
                                     address_space_bias(process->space, interpreter), process->leftovers);
    process->has_tried_python |= interpreter != NULL;
    if (!interpreter || !process->python)
        return false;
    return (frames && python_merge(process->python, frames, &copy->stack, ret)) ||
           read_python_now(process, tid, copy, thread, ret);
}
