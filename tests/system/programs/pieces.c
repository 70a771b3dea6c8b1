/* pieces FIRST SECOND: calls one piece.c from inside another. The second is in a link namespace of its own if
 * asked. */
#include <dlfcn.h>
#include <stddef.h>
#include <traced.h>

typedef void Piece(void (*inside)(void));
static Piece *second;

static void call_second(void) {
    second(NULL);
}

int main(int argc, char **argv) {
    TRACED_SCOPE("host");
    Piece *first = (Piece *)dlsym(dlopen(argv[1], RTLD_NOW), "piece");
    second = (Piece *)dlsym(dlmopen(argc > 3 ? LM_ID_NEWLM : LM_ID_BASE, argv[2], RTLD_NOW), "piece");
    first(call_second);
    return 0;
}
