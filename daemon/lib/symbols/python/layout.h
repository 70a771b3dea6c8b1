/* The versions of CPython that can be read from outside. */
#pragma once

#include "daemon/lib/symbols/python/memory.h"

/* Fills in memory->layout. `version` is PY_VERSION_HEX. Returns false for a version or build that we do not
 * know. */
bool python_find_layout(PythonMemory *memory, uint32_t version);
