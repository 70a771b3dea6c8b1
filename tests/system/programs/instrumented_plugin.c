/* A plug-in whose one static function is called INNER. With SIBLING, it loads that by its bare name. */
#include <dlfcn.h>

#ifndef INNER
#define INNER inner
#endif

int entry(void);

__attribute__((noinline)) static int INNER(void) {
#ifdef SIBLING
    void *sibling = dlopen(SIBLING, RTLD_NOW);
    return sibling ? ((int (*)(void))dlsym(sibling, "entry"))() : -1;
#else
    return 7;
#endif
}

int entry(void) {
    return INNER();
}
