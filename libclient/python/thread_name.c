/*
 * Python tells nobody when a thread gets or changes its name, so the name is read now and then: at each of a
 * thread's first events, among which a new thread registers its Thread object, then at long intervals, and a
 * last time when the thread ends. None of this runs Python code.
 */
#include "libclient/python/thread_name.h"

#include "libclient/bindings.h"
#include "libclient/python/values.h"
#include "libclient/thread.h"

#define N_FIRST_EVENTS 64
#define N_EVENTS_BETWEEN_READS 1024
#define STATE_KEY "traced.thread"

THREAD_LOCAL int n_events_until_naming;
static THREAD_LOCAL unsigned n_reads;

static PyObject *find_thread_object(void) {
    PyObject *modules = PySys_GetObject("modules");
    PyObject *threading = modules ? PyDict_GetItemString(modules, "threading") : NULL;
    if (!threading || !PyModule_Check(threading))
        return NULL;
    PyObject *active = PyDict_GetItemString(PyModule_GetDict(threading), "_active");
    OWNED PyObject *id = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
    return active && id ? PyDict_GetItem(active, id) : NULL;
}

/* The library keeps the name for later sessions. A forked child has a new writer, which has no name yet. */
static void send_if_new(PyObject *bytes) {
    static THREAD_LOCAL uintptr_t last_sent;
    if (!traced_enabled())
        return;
    uintptr_t fingerprint = PyObject_Hash(bytes) ^ (uintptr_t)this_thread.writer;
    if (fingerprint != last_sent)
        traced_thread_set_name(PyBytes_AS_STRING(bytes));
    last_sent = fingerprint;
}

/* The main thread and threads from C have stand-in names, which say less than the kernel's. */
static void send_name(PyObject *thread) {
    OWNED PyObject *key = PyUnicode_InternFromString("_name");
    OWNED PyObject *name = key ? PyObject_GenericGetAttr(thread, key) : NULL;
    OWNED PyObject *bytes = name && PyUnicode_Check(name) ? encode_text(name) : NULL;
    const char *text = bytes ? PyBytes_AS_STRING(bytes) : "";
    if (text[0] && strcmp(text, "MainThread") != 0 && strncmp(text, "Dummy-", strlen("Dummy-")) != 0)
        send_if_new(bytes);
    clear_error();
}

/* Another thread clears this thread's state after a fork or at exit, and must not take its name. */
static void on_thread_end(PyObject *capsule) {
    OWNED PyObject *thread = PyCapsule_GetPointer(capsule, STATE_KEY);
    if (PyCapsule_GetContext(capsule) == &n_reads && !PyErr_Occurred())
        send_name(thread);
}

/*
 * Python clears the dictionary of a thread's state as the thread ends, which calls the capsule's destructor.
 */
static void watch_thread_end(PyObject *thread) {
    PyObject *state = PyThreadState_GetDict();
    if (!state || PyDict_GetItemString(state, STATE_KEY))
        return;
    OWNED PyObject *capsule = PyCapsule_New(thread, STATE_KEY, on_thread_end);
    if (!capsule)
        return;
    Py_INCREF(thread);
    PyCapsule_SetContext(capsule, &n_reads);
    PyDict_SetItemString(state, STATE_KEY, capsule);
}

void thread_name_refresh(void) {
    OWNED PyObject *thread = Py_XNewRef(find_thread_object());
    n_events_until_naming = thread || ++n_reads >= N_FIRST_EVENTS ? N_EVENTS_BETWEEN_READS : 0;
    if (thread) {
        send_name(thread);
        watch_thread_end(thread);
    }
    clear_error();
}
