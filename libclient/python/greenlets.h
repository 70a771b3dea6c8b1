/* Makes each greenlet a task. */
#pragma once

#include <Python.h>

/* Hooks this thread's switches, once, with greenlet's own functions. It may leave an exception set. */
__attribute__((visibility("hidden"))) void greenlets_follow(PyObject *set_trace, PyObject *get_current);
