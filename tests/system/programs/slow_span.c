/* For each line of input, handles a request that sleeps and then computes. */
#include <stdio.h>
#include <time.h>
#include <traced.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

void take_a_nap(void), compute(void);

FRAME void take_a_nap(void) {
    usleep(30000);
}

FRAME void compute(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 25; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {
        }
}

static void handle(void) {
    TRACED_SCOPE("request");
    take_a_nap();
    compute();
}

int main(void) {
    setlinebuf(stdout);
    for (puts("ready"); getchar() != EOF; puts("done"))
        handle();
    return 0;
}
