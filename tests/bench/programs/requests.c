/*
 * requests COUNT SCOPES [flows]: COUNT requests of SCOPES scopes each, of which a few are slow. With "flows",
 * each hands a job to the next.
 */
#include <stdlib.h>
#include <traced.h>

static void spin(long rounds) {
    for (volatile long i = 0; i < rounds; i++)
        continue;
}

int main(int argc, char **argv) {
    long n_requests = atol(argv[1]), n_scopes = atol(argv[2]);
    for (long i = 0; i < n_requests; i++) {
        TRACED_SCOPE("request");
        if (argc > 3) {
            TRACED_ARG("id", i);
            TRACED_FLOW_IN(i);
            TRACED_FLOW_OUT(i + 1);
        }
        for (long j = 1; j + 1 < n_scopes; j += 2) {
            TRACED_SCOPE("step");
            TRACED_SCOPE("inner");
        }
        if (i % 200 == 0) {
            TRACED_SCOPE("trouble");
            spin(200 * n_scopes);
        }
    }
}
