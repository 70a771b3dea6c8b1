/* A plug-in with one span, whose name is NAME. */
#include <traced.h>

#ifndef NAME
#define NAME "plugin"
#endif

void *work(void *unused) {
    TRACED_SCOPE(NAME);
    return unused;
}
