/* A user's program, built outside the checkout against an installed or vendored library. */
#include <traced.h>

int main(void) {
    TRACED_SCOPE("main");
    for (int i = 0; i < 3; i++) {
        TRACED_SCOPE("step");
        TRACED_ARG("i", i);
    }
    return 0;
}
