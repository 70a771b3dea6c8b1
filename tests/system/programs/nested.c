/* nested DEPTH: opens that many spans, with names that alternate, and closes them. */
#include <stdlib.h>
#include <traced.h>

int main(int argc, char **argv) {
    long depth = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (long i = 0; i < depth; i++)
        traced_begin("deep", i % 2 ? "odd" : "even");
    for (long i = 0; i < depth; i++)
        TRACED_END();
    return 0;
}
