/* Uses its operand as a name and as an argument, beside values at the edges of their types. */
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <traced.h>

int main(int argc, char **argv) {
    char long_text[201] = "";
    memset(long_text, 'x', sizeof(long_text) - 1);

    TRACED_SCOPE("outer");
    traced_begin("test", argv[argc - 1]);
    TRACED_ARG("text", argv[argc - 1]);
    TRACED_ARG("long", (const char *)long_text);
    TRACED_ARG("least", INT64_MIN);
    TRACED_ARG("most", UINT64_MAX);
    TRACED_ARG("nothing", (double)NAN);
    TRACED_COUNTER_SET("infinite", (double)INFINITY);
    traced_end();
    return 0;
}
