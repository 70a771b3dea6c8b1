/* A library with one function for each way of passing and leaving. This is also its file of prototypes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    DEMO_SUCCESS,
    DEMO_BUSY = -2,
    DEMO_FULL = 7
} DemoStatus;
typedef enum {
    DEMO_READ = 1,
    DEMO_WRITE = 1 << 1,
    DEMO_SYNC = 1 << 2
} DemoMode;
enum colour {
    RED,
    GREEN,
    BLUE
};
typedef struct {
    long words[200];
} Big;
typedef struct {
    double x, y;
} Point;

int demo_add(int a, int b);
void demo_nothing(void);
double demo_scale(float factor, double value, bool negate);
DemoStatus demo_open(const char *name, DemoMode mode, enum colour colour, int *handle);
const char *demo_name(uint8_t small, int16_t negative);
long demo_many(long a, long b, long c, long d, long e, long f, long g, long h, int i, const char *j);
double demo_sum(int count, ...);
Big demo_big(int first, Big big);
Point demo_point(Point point);
long double demo_wide(long double value);
int demo_ignore(const char *text, int *number);
int demo_fail(int number);
int demo_call(int (*callback)(int), int value);
int demo_jump(int (*callback)(int), int value);
bool demo_is_add(int (*function)(int, int));
void *demo_load(const char *name);
void *demo_find(const char *name);
const char *demo_own_file(void);

#ifdef __cplusplus
}
#endif
