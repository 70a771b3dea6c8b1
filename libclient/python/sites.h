/*
 * The sites of Python and C functions, named module.qualified_name. NULL means that the function is not to be
 * traced, like those of this package. Nothing here raises or runs Python code.
 */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "libclient/traced.h"

#define N_RECENT_CODES 4096

/* A cache in front of the site that each code object owns. An entry is cleared when its code is freed. */
typedef struct RecentCode {
    const PyCodeObject *code;
    struct traced_site *site;
} RecentCode;

extern __attribute__((visibility("hidden"))) RecentCode recent_codes[N_RECENT_CODES];

static inline RecentCode *recent_code(const PyCodeObject *code) {
    return &recent_codes[(uintptr_t)code / 64 % N_RECENT_CODES];
}

bool sites_init(void);
struct traced_site *site_of_code_slowly(PyCodeObject *code);

/* The code must be that of the running frame. */
static inline struct traced_site *site_of_code(PyCodeObject *code) {
    const RecentCode *recent = recent_code(code);
    return recent->code == code ? recent->site : site_of_code_slowly(code);
}

/* Takes a built-in function or method, or a method descriptor. The site lasts until the next call. */
struct traced_site *site_of_builtin(PyObject *callable);

static inline bool is_builtin(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) || PyCFunction_Check(callable);
}
