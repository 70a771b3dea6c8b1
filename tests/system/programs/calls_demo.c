#include "calls_demo.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

int demo_add(int a, int b) {
    return a + b;
}

void demo_nothing(void) {
}

double demo_scale(float factor, double value, bool negate) {
    return factor * (negate ? -value : value);
}

DemoStatus demo_open(const char *name, DemoMode mode, enum colour colour, int *handle) {
    *handle = demo_add((int)mode, (int)colour);
    return name[0] == 'b' ? DEMO_BUSY : DEMO_SUCCESS;
}

const char *demo_name(uint8_t small, int16_t negative) {
    return small + negative < 0 ? "a \"name\"\n\033[1m" : NULL;
}

long demo_many(long a, long b, long c, long d, long e, long f, long g, long h, int i, const char *j) {
    return a + b + c + d + e + f + g + h + i + (long)strlen(j);
}

double demo_sum(int count, ...) {
    va_list numbers;
    va_start(numbers, count);
    double sum = 0;
    while (count-- > 0)
        sum += va_arg(numbers, double);
    va_end(numbers);
    return sum;
}

Big demo_big(int first, Big big) {
    big.words[0] = first + big.words[199];
    return big;
}

Point demo_point(Point point) {
    return (Point){ point.y, point.x };
}

long double demo_wide(long double value) {
    return value / 3;
}

int demo_ignore(const char *text, int *number) {
    return (text != NULL) + (number != NULL);
}

int demo_fail(int number) {
    errno = number;
    return -1;
}

int demo_call(int (*callback)(int), int value) {
    return callback(value) + 1;
}

int demo_jump(int (*callback)(int), int value) {
    return callback(value);
}

bool demo_is_add(int (*function)(int, int)) {
    return function == demo_add;
}

void *demo_load(const char *name) {
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        errno = ENOENT;
    return library;
}

/* Ends in a jump, so it searches on behalf of its caller. */
void *demo_find(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}

const char *demo_own_file(void) {
    Dl_info info;
    return dladdr((void *)demo_own_file, &info) ? basename(info.dli_fname) : "none";
}

#ifdef __x86_64__
typedef double Wide __attribute__((vector_size(32)));
Wide demo_vectors(Wide a, Wide b);

__attribute__((target("avx"))) Wide demo_vectors(Wide a, Wide b) {
    return a * b;
}
#endif
