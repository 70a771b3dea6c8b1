#include "libclient/preload/calls/thunk.h"

_Atomic uintptr_t thunk_returns[N_THUNKS];
