/* A span in a task is suspended for 30 ms. It then fails if argv[1] is "fail". The exit status is argv[2]. */
#include <stdlib.h>
#include <string.h>
#include <traced.h>
#include <unistd.h>

int main(int argc, char **argv) {
    traced_task_create(1, "test", "job");
    traced_task_enter(1);
    traced_begin("test", "fetch");
    traced_task_leave();
    usleep(30000);
    traced_task_enter(1);
    if (argc > 2 && strcmp(argv[1], "fail") == 0)
        traced_error("refused");
    traced_end();
    traced_task_leave();
    traced_task_end(1);
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : 2;
}
