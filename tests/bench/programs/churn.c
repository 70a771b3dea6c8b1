/* churn N: starts N short threads, one after another, and exits. Each makes a burst of events. */
#include <pthread.h>
#include <stdlib.h>
#include <traced.h>
#include <unistd.h>

static void *burst(void *unused) {
    TRACED_SCOPE("outer");
    for (int i = 0; i < 100; i++) {
        TRACED_SCOPE("inner");
        TRACED_ARG("index", i);
    }
    TRACED_COUNTER_ADD("bursts", 1);
    usleep(4000);
    return unused;
}

int main(int argc, char **argv) {
    TRACED_FUNCTION();
    for (long n = argc > 1 ? strtol(argv[1], NULL, 10) : 1; n > 0; n--) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, burst, NULL) != 0)
            return 1;
        pthread_join(thread, NULL);
    }
    return 0;
}
