#include "libclient/python/scope.h"

#include "libclient/python/stack.h"
#include "libclient/python/thread_name.h"
#include "libclient/python/values.h"

typedef struct Scope {
    PyObject ob_base;
    PyObject *name, *category; /* the bytes that the sites point into */
    PyObject *arguments;       /* a dict, or NULL */
    PyObject *suspending;      /* the set of async ids that are open, or NULL */
    struct traced_site site, async_site;
    double budget_ms;
    uint32_t every;
} Scope;

static Scope *scope_new(PyObject *name, PyObject *category, enum traced_site_kind kind) {
    Scope *scope = (Scope *)PyType_GenericAlloc(&scope_type, 0);
    if (!scope || !(scope->name = encode_text(name)) ||
        (category && !(scope->category = encode_text(category)))) {
        Py_XDECREF(scope);
        return NULL;
    }
    scope->site.name = PyBytes_AS_STRING(scope->name);
    scope->site.category = category ? PyBytes_AS_STRING(scope->category) : NULL;
    scope->async_site = scope->site;
    scope->site.kind = kind;
    scope->async_site.kind = TRACED_SITE_ASYNC;
    return scope;
}

static PyObject *construct(PyTypeObject *Py_UNUSED(type), PyObject *positional, PyObject *keywords) {
    PyObject *name, *named_category = keywords ? PyDict_GetItemString(keywords, "category") : NULL;
    PyObject *category = named_category;
    if (PyTuple_GET_SIZE(positional) == 1 && PyCallable_Check(PyTuple_GET_ITEM(positional, 0)))
        return PyErr_Format(PyExc_TypeError,
                            "scope() needs a name: write @traced.scope(name) or @traced.function");
    if (!PyArg_ParseTuple(positional, category ? "U:scope" : "U|U:scope", &name, &category))
        return NULL;
    if (category && !PyUnicode_Check(category))
        return PyErr_Format(PyExc_TypeError, "category must be str, not %s", Py_TYPE(category)->tp_name);

    Scope *scope = scope_new(name, category, TRACED_SITE_SPAN);
    if (scope && keywords &&
        (!(scope->arguments = PyDict_Copy(keywords)) ||
         (named_category && PyDict_DelItemString(scope->arguments, "category") < 0)))
        Py_CLEAR(scope);
    return (PyObject *)scope;
}

PyObject *scope_new_tick(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = { "", "budget_ms", "every", "category", NULL };
    PyObject *name, *category = NULL;
    double budget_ms;
    int every = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "Ud|iU:tick", names, &name, &budget_ms, &every,
                                     &category))
        return NULL;
    if (!(budget_ms >= 0) || every < 0)
        return PyErr_Format(PyExc_ValueError, "budget_ms and every must be 0 or more");
    Scope *scope = scope_new(name, category, TRACED_SITE_TICK);
    if (scope) {
        scope->budget_ms = budget_ms;
        scope->every = every;
    }
    return (PyObject *)scope;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Scope *)self)->arguments);
    return 0;
}

static void destroy(PyObject *self) {
    Scope *scope = (Scope *)self;
    PyObject_GC_UnTrack(self);
    Py_XDECREF(scope->name);
    Py_XDECREF(scope->category);
    Py_XDECREF(scope->arguments);
    Py_XDECREF(scope->suspending);
    PyObject_GC_Del(self);
}

/* A block that yields or awaits overlaps whatever runs meanwhile, so it cannot be a span of the thread. */
static bool block_suspends(PyFrameObject *frame) {
    OWNED PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    if (!code || !(((PyCodeObject *)code)->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)))
        return false;
    OWNED PyObject *answer =
        call_support("block_suspends", Py_BuildValue("(Oi)", code, PyFrame_GetLasti(frame)));
    return answer == Py_True;
}

static void begin_async(Scope *scope, const PyFrameObject *frame) {
    OWNED PyObject *id = PyLong_FromVoidPtr((void *)frame);
    if (id && (scope->suspending || (scope->suspending = PySet_New(NULL))) &&
        PySet_Add(scope->suspending, id) == 0)
        traced_site_async_begin(&scope->async_site, (uintptr_t)frame ^ (uintptr_t)scope << 16);
    if (!PyErr_Occurred())
        thread_name_follow();
}

static bool end_async(Scope *scope) {
    PyFrameObject *frame = PyEval_GetFrame();
    OWNED PyObject *id = PyLong_FromVoidPtr(frame);
    if (!id || PySet_Discard(scope->suspending, id) != 1)
        return false;
    traced_site_async_end(&scope->async_site, (uintptr_t)frame ^ (uintptr_t)scope << 16);
    return true;
}

static void begin_on_thread(Scope *scope) {
    if (!stack_prepare())
        return;
    stack_push(scope,
               scope->site.kind == TRACED_SITE_TICK
                   ? traced_site_tick(&scope->site, scope->budget_ms, scope->every)
                   : traced_site_begin(&scope->site),
               GENERATION_MANUAL);
    thread_name_follow();
    if (!scope->arguments || !traced_span_enabled())
        return;
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(scope->arguments, &at, &key, &value);)
        if (!record_argument(key, value))
            return stack_pop(scope); /* __exit__ is not called after __enter__ raises */
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (traced_gate_is_open()) {
        PyFrameObject *frame = traced_enabled() ? PyEval_GetFrame() : NULL;
        bool suspends = block_suspends(frame);
        if (PyErr_Occurred())
            return NULL;
        if (suspends)
            begin_async((Scope *)self, frame);
        else
            begin_on_thread((Scope *)self);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(self);
}

static PyObject *leave(PyObject *self, PyObject *const *Py_UNUSED(exception), Py_ssize_t Py_UNUSED(n)) {
    Scope *scope = (Scope *)self;
    if (!scope->suspending || !end_async(scope))
        stack_pop(scope);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *decorate(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:scope", (char *[]){ "", NULL }, &function))
        return NULL;
    return call_support("decorate", PyTuple_Pack(2, function, self));
}

static PyMethodDef methods[] = {
    { "__enter__", enter, METH_NOARGS },
    { "__exit__", _PyCFunction_CAST(leave), METH_FASTCALL },
    { NULL },
};

PyTypeObject scope_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "traced.scope",
    .tp_doc = "scope(name, /, category='default', **arguments)\n--\n\n"
              "A span, as a context manager or a decorator. The keywords become its arguments.",
    .tp_basicsize = sizeof(Scope),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = construct,
    .tp_dealloc = destroy,
    .tp_traverse = traverse,
    .tp_call = decorate,
    .tp_methods = methods,
};
