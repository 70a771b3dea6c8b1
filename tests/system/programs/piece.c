/* A shared object with one scope, named by -DPIECE, inside which it calls back. */
#include <traced.h>

#ifndef PIECE
#define PIECE "piece"
#endif

void piece(void (*inside)(void));

void piece(void (*inside)(void)) {
    TRACED_SCOPE(PIECE);
    if (inside)
        inside();
}
