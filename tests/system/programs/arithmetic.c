/* Gives every arithmetic type to the macros, each under its type's name. It is valid as C and as C++. */
#include <limits.h>
#include <stdbool.h>
#include <traced.h>

#define GIVE(name, type, value)                                                                              \
    do {                                                                                                     \
        volatile type given = (type)(value);                                                                 \
        const type number = given;                                                                           \
        TRACED_ARG(name, number);                                                                            \
        TRACED_COUNTER_SET("set " name, number);                                                             \
        TRACED_COUNTER_ADD("add " name, number);                                                             \
    } while (0)
#define SUBTRACT(name, type)                                                                                 \
    do {                                                                                                     \
        const type size = 3;                                                                                 \
        TRACED_COUNTER_ADD("less " name, 10);                                                                \
        TRACED_COUNTER_ADD("less " name, -size);                                                             \
    } while (0)

enum small {
    SMALL = -7
};

int main(void) {
    TRACED_SCOPE("main");
    GIVE("bool", bool, true);
    GIVE("char", char, 'A');
    GIVE("signed char", signed char, SCHAR_MIN);
    GIVE("unsigned char", unsigned char, UCHAR_MAX);
    GIVE("short", short, SHRT_MIN);
    GIVE("unsigned short", unsigned short, USHRT_MAX);
    GIVE("int", int, INT_MIN);
    GIVE("unsigned", unsigned, UINT_MAX);
    GIVE("long", long, LONG_MIN);
    GIVE("unsigned long", unsigned long, LONG_MAX);
    GIVE("long long", long long, LLONG_MAX);
    GIVE("unsigned long long", unsigned long long, LLONG_MAX);
    GIVE("wchar_t", wchar_t, 0x20ac);
    GIVE("enum", enum small, SMALL);
    GIVE("small int128", __int128_t, -5);
    GIVE("int128", __int128_t, -((__int128_t)1 << 100));
    GIVE("uint128", __uint128_t, (__uint128_t)1 << 100);
    GIVE("float", float, 0.5);
    GIVE("double", double, -1.25);
    GIVE("long double", long double, 2.75);

    struct {
        unsigned low : 3;
        int negative : 5;
    } bits = { 5, -3 };
    TRACED_ARG("unsigned bits", bits.low);
    TRACED_ARG("signed bits", bits.negative);

    SUBTRACT("unsigned char", unsigned char);
    SUBTRACT("unsigned short", unsigned short);
    SUBTRACT("unsigned", unsigned);
    SUBTRACT("unsigned long", unsigned long);
    SUBTRACT("unsigned long long", unsigned long long);
    SUBTRACT("uint128", __uint128_t);
    return 0;
}
