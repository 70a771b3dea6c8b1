#include "libclient/preload/calls/open_calls.h"

THREAD_LOCAL CallThread thread;
