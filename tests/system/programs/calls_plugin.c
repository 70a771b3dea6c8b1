/* Is loaded late, and calls the demo library from its constructor and later. */
#include "calls_demo.h"

int plugin_run(void);

static int base;

__attribute__((constructor)) static void start(void) {
    base = demo_add(100, 1);
}

int plugin_run(void) {
    return demo_add(base, 2) + 1;
}
