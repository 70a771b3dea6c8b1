/*
 * Threads that tick until standard input ends. Each line "NAME" starts one that never ends, and each line
 * "NAME N" runs one for N ticks. A tick holds "update", with "physics" in it, and "draw" twice.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <traced.h>
#include <unistd.h>

#define BUDGET_MS 60000

typedef struct Order {
    char name[16];
    long n_ticks;
} Order;

static void tick(void) {
    TRACED_TICK("frame", BUDGET_MS);
    {
        TRACED_SCOPE("update");
        TRACED_SCOPE("physics");
        usleep(2000);
    }
    for (int i = 0; i < 2; i++) {
        TRACED_SCOPE("draw");
    }
}

static void *loop(void *context) {
    Order order = *(Order *)context;
    free(context);
    prctl(PR_SET_NAME, order.name);
    for (long i = 0; i != order.n_ticks; i++)
        tick();
    return NULL;
}

int main(void) {
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        Order *order = malloc(sizeof(Order));
        *order = (Order){ .n_ticks = -1 };
        int ends = sscanf(line, "%15s %ld", order->name, &order->n_ticks) == 2; /* NOLINT(cert-err34-c) */
        pthread_t thread;
        pthread_create(&thread, NULL, loop, order);
        if (ends)
            pthread_join(thread, NULL);
        puts(traced_status());
        fflush(stdout);
    }
    _exit(0);
}
