/*
 * The dynamic linker tells an auditor of PLT bindings and dlsym() only. Code built with -fno-plt, and any
 * that takes a function's address, goes through other relocations, which are redone here.
 */
#pragma once

#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

/* Before a late object is relocated: has rebind_waiting() called ahead of its constructors. */
void rebind_before_constructors(Object *object);
/* Rebinds the objects that await it. They must be relocated, and the dynamic linker's lock held. */
void rebind_waiting(void);
/* The same for those that have no DT_INIT to announce them. */
void rebind_unannounced(void);

#pragma GCC visibility pop
