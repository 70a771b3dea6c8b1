/* Runs argv[1] tasks, of which argv[2] at a time are suspended, each with one open span and an argument. */
#include <stdlib.h>

#include <traced.h>

static void start(uint64_t id) {
    traced_task_create(id, "bench", "connection");
    traced_task_enter(id);
    traced_begin("bench", "request");
    traced_arg_int("id", (int64_t)id);
    traced_task_leave();
}

static void finish(uint64_t id) {
    traced_task_enter(id);
    traced_end();
    traced_task_leave();
    traced_task_end(id);
}

int main(int argc, char **argv) {
    uint64_t n_tasks = argc > 2 ? strtoull(argv[1], NULL, 10) : 0,
             at_once = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    for (uint64_t id = 0; id < n_tasks + at_once; id++) {
        if (id >= at_once)
            finish(id - at_once);
        if (id < n_tasks)
            start(id);
    }
    return 0;
}
