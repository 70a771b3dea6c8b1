/*
 * The sites of Python and C functions, named module.qualified_name. NULL means that the function is not to be
 * traced, like those of this package. Nothing here raises or runs Python code.
 */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "libclient/traced.h"

bool sites_init(void);
/* The code must be that of the running frame. */
struct traced_site *site_of_code(PyCodeObject *code);
/* For a built-in function or method, or a method descriptor. The site lasts until the next call. */
struct traced_site *site_of_builtin(PyObject *callable);

static inline bool is_builtin(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) || PyCFunction_Check(callable);
}
