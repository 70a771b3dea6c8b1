/*
 * The dynamic linker tells an auditor of PLT bindings and dlsym() only. Code built with -fno-plt, and any
 * that takes a function's address, goes through other relocations, which are redone here.
 */
#pragma once

#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

/* Arranges for rebind_waiting() to run before the constructors of an object that dlopen() is loading. */
void rebind_before_constructors(Object *object);
/* Rebinds the objects that await it. They must be relocated, and the dynamic linker's lock held. */
void rebind_waiting(void);
/* Rebinds the waiting objects that have no DT_INIT, for which nothing else calls rebind_waiting(). */
void rebind_without_init(void);

#pragma GCC visibility pop
