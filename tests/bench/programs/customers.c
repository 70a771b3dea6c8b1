/* customers COUNT: COUNT requests of ten scopes, each with its id and one of 100 customers. */
#include <stdlib.h>
#include <traced.h>

int main(int argc, char **argv) {
    long n_requests = argc > 1 ? atol(argv[1]) : 0;
    for (long i = 0; i < n_requests; i++) {
        TRACED_SCOPE("request");
        TRACED_ARG("rid", i);
        TRACED_ARG("customer", i * 37 % 100);
        for (int j = 0; j < 3; j++) {
            TRACED_SCOPE("step");
            TRACED_SCOPE("query");
            TRACED_SCOPE("decode");
        }
    }
}
