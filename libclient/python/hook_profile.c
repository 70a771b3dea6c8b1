/* Python 3.11 reports calls to a profile function, which each thread must be given. */
#include "libclient/python/calls.h"

/* A frame's layout is fixed within 3.11, and reading it saves a call in the hottest path. */
#include <internal/pycore_frame.h>

static PyInterpreterState *interpreter;
static uint64_t newest_thread_id;

static int on_event(PyObject *object, PyFrameObject *frame, int event, PyObject *argument);

/* The list has the newest thread first. One that has a profiler of the program's keeps it. */
static void hook_new_threads(void) {
    PyThreadState *newest = PyInterpreterState_ThreadHead(interpreter);
    uint64_t known_id = newest_thread_id;
    if (LIKELY(newest->id <= known_id) || !newest->_initialized)
        return;
    newest_thread_id = newest->id;
    for (PyThreadState *thread = newest; thread && thread->id > known_id; thread = PyThreadState_Next(thread))
        if (!thread->c_profilefunc && _PyEval_SetProfile(thread, on_event, NULL) < 0)
            PyErr_Clear();
}

__attribute__((noinline)) static void on_c_event(int event, PyObject *callable) {
    if (event == PyTrace_C_CALL) {
        call_begin(callable, is_builtin(callable) ? site_of_builtin(callable) : NULL);
    } else {
        stack_pop(callable);
        /* The C call that starts a thread returns before that thread can take the GIL. */
        hook_new_threads();
    }
}

static int on_event(PyObject *Py_UNUSED(object), PyFrameObject *frame, int event, PyObject *argument) {
    if (event == PyTrace_CALL)
        call_begin(frame, site_of_code(frame->f_frame->f_code));
    else if (event == PyTrace_RETURN)
        stack_pop(frame);
    else
        on_c_event(event, argument);
    return 0;
}

bool hook_install(void) {
    interpreter = PyInterpreterState_Get();
    newest_thread_id = 0;
    hook_new_threads();
    return true;
}

void hook_remove(void) {
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter); thread;
         thread = PyThreadState_Next(thread))
        if (thread->c_profilefunc == on_event && _PyEval_SetProfile(thread, NULL, NULL) < 0)
            PyErr_Clear();
    newest_thread_id = UINT64_MAX;
}
