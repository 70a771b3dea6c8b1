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

pid_t python_thread_inner_tid(PythonThread *thread, pid_t tid) {
    ProcessStat stat;
    if (!thread->inner_tid)
        thread->inner_tid = procfs_stat(tid, &stat) ? stat.inner_pid : tid;
    return thread->inner_tid;
}

static bool find_recipe(ProcessStacks *process, pid_t tid, PythonThread *thread) {
    PythonRecipe recipe;
    if (!python_find_thread(process->python, python_thread_inner_tid(thread, tid), &recipe))
        return false;
    thread->recipe = recipe;
    return true;
}

static bool read_python_now(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                            RawStack *stack) {
    if (!find_recipe(process, tid, thread))
        return false;
    PythonFrames frames;
    python_copy_frames(process->python, &thread->recipe, &frames);
    return python_merge(process->python, &frames, &copy->stack, stack);
}

static void open_python(ProcessStacks *process, const ObjectFile *interpreter) {
    process->has_tried_python = true;
    process->python = python_new(process->pid, interpreter, address_space_bias(process->space, interpreter),
                                 process->leftovers);
    const Elf_Data *runtime = elf_section_data(interpreter->elf, ".PyRuntime", NULL);
    process->python_runtime_size = runtime ? runtime->d_size : 0;
}

/* Returns whether the stack passes through an interpreter that we can read. */
static bool take_native(ProcessStacks *process, const ThreadCopy *copy, RawStack *ret) {
    unwind(process->space, copy, ret);
    if (ret->depth == 0)
        raw_stack_push(ret, (RawFrame){ RAW_LABEL, .owner = "[unknown]" });
    const ObjectFile *interpreter = find_interpreter(ret);
    if (interpreter && !process->has_tried_python)
        open_python(process, interpreter);
    /* A file is opened anew when its time stamp changes, as it does in an upgrade. */
    if (interpreter && process->python)
        process->python->file = interpreter;
    return interpreter && process->python;
}

bool process_stacks_take(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                         const PythonFrames *frames, RawStack *ret) {
    if (!take_native(process, copy, ret))
        return false;
    return (frames && python_merge(process->python, frames, &copy->stack, ret)) ||
           read_python_now(process, tid, copy, thread, ret);
}

bool process_stacks_take_past(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                              const PythonFrames *frames, RawStack *ret) {
    if (!take_native(process, copy, ret))
        return false;
    if (frames->n > 0 && python_merge(process->python, frames, &copy->stack, ret))
        return true;
    find_recipe(process, tid, thread);
    return false;
}

/* The lock is part of _PyRuntime, where Python keeps no other futex that its threads often wait for. */
bool process_stacks_is_gil(const ProcessStacks *process, uint64_t futex) {
    return process->python && futex - process->python->memory.runtime < process->python_runtime_size;
}
