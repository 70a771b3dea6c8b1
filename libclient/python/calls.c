#include "libclient/python/calls.h"

#include <Python.h>
#include <semaphore.h>

#include "libclient/python/hook.h"
#include "libclient/python/values.h"

#define POLL_PERIOD_NS 100000000

typedef struct Poller {
    pthread_t thread;
    sem_t stop;
} Poller;

static bool is_wanted;
static _Atomic bool is_hooked;
static Poller *poller;

/* Installs or removes the hook, as is needed now. */
static void calls_follow_session(void);

/* A paused session counts, so that the hook stays installed and a resume misses nothing. */
static bool has_session(void) {
    return traced_enabled() || __atomic_load_n(traced_gate, __ATOMIC_RELAXED) & GATE_ON;
}

static bool sleep_unless_stopped(sem_t *stop) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += POLL_PERIOD_NS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return sem_clockwait(stop, CLOCK_MONOTONIC, &until) != 0;
}

static void *poll_for_session(void *stop) {
    pthread_setname_np(pthread_self(), "traced-watch");
    while (sleep_unless_stopped(stop)) {
        if (is_hooked || !has_session())
            continue;
        PyGILState_STATE state = PyGILState_Ensure();
        calls_follow_session();
        PyGILState_Release(state);
    }
    return NULL;
}

static void start_poller(void) {
    Poller *started = malloc(sizeof(*started));
    if (!started)
        return;
    sem_init(&started->stop, 0, 0);
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    if (pthread_create(&started->thread, NULL, poll_for_session, &started->stop) == 0)
        poller = started;
    else
        free(started);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

/*
 * The poller may be waiting for the GIL, so the GIL is released for the join. `poller` stays set until then,
 * so that no other thread starts a second poller.
 */
static void stop_poller(void) {
    static bool is_stopping;
    if (!poller || is_stopping)
        return;
    is_stopping = true;
    sem_post(&poller->stop);
    PyThreadState *thread = PyEval_SaveThread();
    pthread_join(poller->thread, NULL);
    PyEval_RestoreThread(thread);
    free(poller);
    poller = NULL;
    is_stopping = false;
}

static PyObject *on_collection(PyObject *Py_UNUSED(self), PyObject *arguments) {
    static struct traced_site sites[] = {
        { .category = "python.gc", .name = "gc (generation 0)" },
        { .category = "python.gc", .name = "gc (generation 1)" },
        { .category = "python.gc", .name = "gc (generation 2)" },
    };
    const char *phase;
    PyObject *facts;
    if (!PyArg_ParseTuple(arguments, "sO!", &phase, &PyDict_Type, &facts))
        return NULL;
    PyObject *generation = PyDict_GetItemString(facts, "generation");
    PyObject *collected = PyDict_GetItemString(facts, "collected");
    if (!generation || !collected || !Py_IsInitialized() || !traced_gate_is_open())
        Py_RETURN_NONE;

    /* A full collection can explain a slow request, so it is recorded even while calls are not. */
    size_t index = PyLong_AsSize_t(generation) % Py_ARRAY_LENGTH(sites);
    if (strcmp(phase, "start") == 0) {
        if ((is_hooked || index == Py_ARRAY_LENGTH(sites) - 1) && stack_prepare())
            stack_push(sites, traced_site_begin(&sites[index]), stack_generation);
    } else if (stack_holds(sites)) {
        traced_arg_int("collected", PyLong_AsLongLong(collected));
        stack_pop(sites);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static bool follow_session(void) {
    bool needs_hook = is_wanted && has_session();
    if (needs_hook && !is_hooked) {
        if (!hook_install(calls_follow_session))
            return is_wanted = false;
        is_hooked = true;
    } else if (!needs_hook && is_hooked) {
        is_hooked = false;
        hook_remove();
        stack_end_calls();
    }
    if (is_wanted && !is_hooked && !poller)
        start_poller();
    return true;
}

static void calls_follow_session(void) {
    if (follow_session())
        return;
    clear_error();
    traced_warn(
        "its Python calls are not traced: other tools hold the ids 3 and 4 of sys.monitoring, or an audit "
        "hook refused");
}

/* The poller is stopped around a fork, so that the process forks with only the program's own threads. */
static PyObject *before_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    stop_poller();
    Py_RETURN_NONE;
}

static PyObject *after_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    if (!is_hooked)
        calls_follow_session();
    Py_RETURN_NONE;
}

static PyObject *at_exit(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    return calls_trace(false) ? Py_NewRef(Py_None) : NULL;
}

/* The callback gets this package's module name, which keeps it out of the trace. */
static PyObject *new_callback(PyMethodDef *definition) {
    OWNED PyObject *module_name = PyUnicode_FromString("traced._native");
    return module_name ? PyCFunction_NewEx(definition, NULL, module_name) : NULL;
}

static PyObject *import_from(const char *module_name, const char *name) {
    OWNED PyObject *module = PyImport_ImportModule(module_name);
    return module ? PyObject_GetAttrString(module, name) : NULL;
}

static bool watch_forks(void) {
    static PyMethodDef before = { "before_fork", before_fork, METH_NOARGS };
    static PyMethodDef after = { "after_fork", after_fork, METH_NOARGS };
    OWNED PyObject *function = import_from("posix", "register_at_fork");
    OWNED PyObject *keywords =
        !function ? NULL
                  : Py_BuildValue("{sNsNsN}", "before", new_callback(&before), "after_in_parent",
                                  new_callback(&after), "after_in_child", new_callback(&after));
    OWNED PyObject *result = keywords ? PyObject_VectorcallDict(function, NULL, 0, keywords) : NULL;
    return result;
}

static bool watch_exit(void) {
    static PyMethodDef definition = { "at_exit", at_exit, METH_NOARGS };
    OWNED PyObject *function = import_from("atexit", "register");
    OWNED PyObject *result =
        function ? PyObject_CallFunction(function, "N", new_callback(&definition)) : NULL;
    return result;
}

bool calls_watch_collections(void) {
    static PyMethodDef definition = { "on_collection", on_collection, METH_VARARGS };
    OWNED PyObject *callbacks = import_from("gc", "callbacks");
    OWNED PyObject *callback = callbacks ? new_callback(&definition) : NULL;
    return callback && PyList_Append(callbacks, callback) == 0;
}

bool calls_trace(bool on) {
    static bool is_prepared;
    if (on && !is_prepared && !(is_prepared = sites_init() && watch_forks() && watch_exit()))
        return false;
    is_wanted = on;
    if (!on)
        stop_poller();
    return follow_session();
}
