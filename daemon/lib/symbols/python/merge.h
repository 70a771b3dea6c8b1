/* Puts Python's frames into a native stack, in place of the interpreter's own. */
#pragma once

#include "daemon/lib/symbols/python/interpreter.h"

/* Returns false, and leaves the stack alone, if none of the frames belongs in it. */
bool python_merge(Python *python, const PythonFrames *frames, const StackCopy *copy, RawStack *stack);
