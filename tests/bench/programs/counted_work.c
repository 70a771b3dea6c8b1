/* Scopes with counters and async spans all through, so that every chunk matters to a later time range. */
#include <stdlib.h>
#include <traced.h>

#define SCOPES_PER_BATCH 100

int main(int argc, char **argv) {
    long n_scopes = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (long batch = 0; batch < n_scopes / SCOPES_PER_BATCH; batch++) {
        TRACED_ASYNC_BEGIN("batch", batch);
        TRACED_COUNTER_SET("position", batch);
        for (int i = 0; i < SCOPES_PER_BATCH; i++) {
            TRACED_SCOPE("step");
        }
        TRACED_COUNTER_ADD("steps", SCOPES_PER_BATCH);
        TRACED_ASYNC_END("batch", batch);
    }
    return 0;
}
