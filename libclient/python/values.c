#include "libclient/python/values.h"

#include "libclient/traced.h"

PyObject *encode_text(PyObject *text) {
    return text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
}

static PyObject *describe(PyObject *value) {
    PyThreadState *thread = PyThreadState_Get();
    PyThreadState_EnterTracing(thread);
    PyObject *text = PyUnicode_Check(value) ? Py_NewRef(value) : PyObject_Repr(value);
    PyThreadState_LeaveTracing(thread);
    PyErr_Clear();
    return text ?: PyUnicode_FromFormat("<%s>", Py_TYPE(value)->tp_name);
}

static void record_value(struct traced_site *key, PyObject *value) {
    int overflow = 0;
    long long number = PyLong_Check(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (PyBool_Check(value)) {
        traced_site_arg_bool(key, value == Py_True);
    } else if (PyLong_Check(value) && !overflow) {
        traced_site_arg_int(key, number);
    } else if (PyFloat_Check(value)) {
        traced_site_arg_double(key, PyFloat_AS_DOUBLE(value));
    } else if (PyBytes_Check(value)) {
        traced_site_arg_bytes(key, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    } else {
        OWNED PyObject *text = describe(value);
        OWNED PyObject *bytes = encode_text(text);
        if (bytes)
            traced_site_arg_text(key, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
    }
}

void record_argument(PyObject *key, PyObject *value) {
    OWNED PyObject *name = encode_text(key);
    if (name)
        record_value(
            &(struct traced_site){ .kind = TRACED_SITE_ARG, .category = "", .name = PyBytes_AS_STRING(name) },
            value);
    PyErr_Clear();
}

PyObject *call_support(const char *name, PyObject *arguments) {
    OWNED PyObject *taken = arguments;
    PyThreadState *thread = PyThreadState_Get();
    PyThreadState_EnterTracing(thread);
    OWNED PyObject *support = taken ? PyImport_ImportModule("traced._support") : NULL;
    OWNED PyObject *function = support ? PyObject_GetAttrString(support, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, taken) : NULL;
    PyThreadState_LeaveTracing(thread);
    return result;
}
