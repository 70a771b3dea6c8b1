/*
 * A Python function's site is stored in its code object, as an extra, and is freed with it. Built-in
 * functions have no such slot, so their sites live in a two-way cache keyed by the method definition.
 */
#include "libclient/python/sites.h"

#include "libclient/python/values.h"

#if PY_VERSION_HEX < 0x030c0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

#define N_BUILTIN_SETS 2048
#define N_WAYS 2

typedef struct NamedSite {
    struct traced_site site;
    PyObject *name, *file; /* the bytes that the site points into */
    const PyCodeObject *code;
    bool is_ours;
} NamedSite;

/*
 * A binding generator may free a definition and make another at its address, so the cache compares the name
 * and the code too.
 */
typedef struct Builtin {
    const PyMethodDef *definition;
    const char *own_name;
    PyCFunction code;
    NamedSite named;
} Builtin;

RecentCode recent_codes[N_RECENT_CODES];
static Py_ssize_t extra_index = -1;
static Builtin builtins[N_BUILTIN_SETS][N_WAYS];

static void named_site_clear(NamedSite *named) {
    Py_CLEAR(named->name);
    Py_CLEAR(named->file);
}

static void named_site_free(void *extra) {
    NamedSite *named = extra;
    if (!named)
        return;
    *recent_code(named->code) = (RecentCode){ 0 };
    named_site_clear(named);
    PyMem_Free(named);
}

bool sites_init(void) {
    if (extra_index < 0)
        extra_index = PyUnstable_Eval_RequestCodeExtraIndex(named_site_free);
    if (extra_index < 0)
        PyErr_SetString(PyExc_RuntimeError, "traced: other extensions have taken every slot in code objects");
    return extra_index >= 0;
}

static bool is_left_out_of_names(const char *module) {
    return !strcmp(module, "__main__") || !strcmp(module, "__mp_main__") || !strcmp(module, "builtins");
}

static bool named_site_init(NamedSite *named, const char *category, const char *owner, PyObject *name) {
    bool has_prefix = name && owner && !is_left_out_of_names(owner);
    OWNED PyObject *whole = has_prefix ? PyUnicode_FromFormat("%s.%U", owner, name) : Py_XNewRef(name);
    named->name = encode_text(whole);
    clear_error();
    if (!named->name)
        return false;
    named->site = (struct traced_site){ .kind = TRACED_SITE_FUNCTION,
                                        .category = category,
                                        .name = PyBytes_AS_STRING(named->name) };
    named->is_ours = owner && (!strcmp(owner, "traced._native") || !strcmp(owner, "traced._support") ||
                               !strcmp(owner, "traced.scope") || !strcmp(owner, "traced._job") ||
                               !strcmp(owner, "traced._executors"));
    return true;
}

static const char *text_or_null(PyObject *object) {
    const char *text = object && PyUnicode_Check(object) ? PyUnicode_AsUTF8(object) : NULL;
    clear_error();
    return text;
}

__attribute__((noinline)) static NamedSite *describe_code(PyCodeObject *code) {
    PyObject *globals = PyEval_GetGlobals();
    const char *module = text_or_null(globals ? PyDict_GetItemString(globals, "__name__") : NULL);
    NamedSite *named = PyMem_Calloc(1, sizeof(*named));
    if (!named || !named_site_init(named, "python", module, code->co_qualname) ||
        !(named->file = encode_text(code->co_filename)) ||
        PyUnstable_Code_SetExtra((PyObject *)code, extra_index, named) < 0) {
        named_site_free(named);
        clear_error();
        return NULL;
    }
    named->site.file = PyBytes_AS_STRING(named->file);
    named->code = code;
    named->site.line = code->co_firstlineno;
    return named;
}

struct traced_site *site_of_code_slowly(PyCodeObject *code) {
    void *extra = NULL;
    PyUnstable_Code_GetExtra((PyObject *)code, extra_index, &extra);
    NamedSite *named = extra ?: describe_code(code);
    if (!named)
        return NULL;
    *recent_code(code) = (RecentCode){ code, named->is_ours ? NULL : &named->site };
    return recent_code(code)->site;
}

/* Returns the class that defines the method, so that the calls of all its subclasses share one name. */
static const char *class_of_method(PyTypeObject *type, PyObject *name, const PyMethodDef *definition) {
    PyObject *found = _PyType_Lookup(type, name);
    bool is_method =
        found && (Py_IS_TYPE(found, &PyMethodDescr_Type) || Py_IS_TYPE(found, &PyClassMethodDescr_Type));
    return is_method && ((PyMethodDescrObject *)found)->d_method == definition ? PyDescr_TYPE(found)->tp_name
                                                                               : NULL;
}

static const char *owner_of(PyObject *callable, PyObject *name) {
    if (!PyCFunction_Check(callable))
        return PyDescr_TYPE(callable)->tp_name;
    const PyCFunctionObject *function = (PyCFunctionObject *)callable;
    PyObject *self = function->m_self;
    const char *module = text_or_null(function->m_module);
    if (module || !self || PyModule_Check(self))
        return module;
    PyTypeObject *type = PyType_Check(self) ? (PyTypeObject *)self : Py_TYPE(self);
    return class_of_method(type, name, function->m_ml)
               ?: class_of_method(Py_TYPE(self), name, function->m_ml)
               ?: type->tp_name;
}

__attribute__((noinline)) static Builtin *describe_builtin(Builtin set[static N_WAYS], PyObject *callable,
                                                           const PyMethodDef *definition) {
    named_site_clear(&set[N_WAYS - 1].named);
    memmove(set + 1, set, (N_WAYS - 1) * sizeof(*set));
    *set = (Builtin){ 0 };
    OWNED PyObject *name = PyUnicode_FromString(definition->ml_name);
    if (!named_site_init(&set->named, "python.c", name ? owner_of(callable, name) : NULL, name))
        return NULL;
    *set = (Builtin){ definition, definition->ml_name, definition->ml_meth, set->named };
    return set;
}

struct traced_site *site_of_builtin(PyObject *callable) {
    const PyMethodDef *definition = Py_IS_TYPE(callable, &PyMethodDescr_Type)
                                        ? ((PyMethodDescrObject *)callable)->d_method
                                        : ((PyCFunctionObject *)callable)->m_ml;
    Builtin *set = builtins[(uintptr_t)definition / sizeof(*definition) % N_BUILTIN_SETS], *found = NULL;
    for (Builtin *way = set; !found && way < set + N_WAYS; way++)
        if (way->definition == definition && way->own_name == definition->ml_name &&
            way->code == definition->ml_meth)
            found = way;
    found = found ?: describe_builtin(set, callable, definition);
    return found && !found->named.is_ours ? &found->named.site : NULL;
}
