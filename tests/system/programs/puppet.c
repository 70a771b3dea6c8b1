/*
 * Does what its standard input says, a line at a time, and answers each line. Tests use the answers to know
 * that events have been committed. A line is a command, a name and a number, as in "scopes inner 100".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <traced.h>
#include <unistd.h>

static int n_evaluated;

static int evaluated(void) {
    return ++n_evaluated;
}

static void scopes(const char *name, long count) {
    for (long i = 0; i < count; i++) {
        traced_begin("run", name);
        traced_end();
    }
}

/* "query" in db holds "send" in net, which holds "parse" in db. Returns how many arguments were evaluated. */
static int nest(long count) {
    n_evaluated = 0;
    for (long i = 0; i < count; i++) {
        TRACED_SCOPE_IN("db", "query");
        TRACED_ARG("rows", 7);
        TRACED_BEGIN_IN("net", "send");
        TRACED_ARG("bytes", evaluated());
        TRACED_COUNTER_ADD_IN("net", "packets", evaluated() > 0);
        { TRACED_SCOPE_IN("db", "parse"); }
        TRACED_END();
    }
    return n_evaluated;
}

static void requests(const char *name, long count) {
    for (long id = 0; id < count; id++) {
        traced_async_begin("run", name, id);
        traced_async_end("run", name, id);
    }
}

static void in_child(const char *name, long count) {
    pid_t pid = fork();
    if (pid == 0) {
        scopes(name, count);
        _exit(0);
    }
    waitpid(pid, NULL, 0);
}

static int obey(const char *command, const char *name, long number) {
    if (strcmp(command, "scopes") == 0)
        scopes(name, number);
    else if (strcmp(command, "begin") == 0)
        traced_begin("run", name);
    else if (strcmp(command, "end") == 0)
        traced_end();
    else if (strcmp(command, "mark") == 0)
        traced_mark("run", name);
    else if (strcmp(command, "counter") == 0)
        traced_counter_set("run", name, number);
    else if (strcmp(command, "add") == 0)
        traced_counter_add("run", name, number);
    else if (strcmp(command, "async-begin") == 0)
        traced_async_begin("run", name, number);
    else if (strcmp(command, "async-end") == 0)
        traced_async_end("run", name, number);
    else if (strcmp(command, "requests") == 0)
        requests(name, number);
    else if (strcmp(command, "nest") == 0)
        return nest(number);
    else if (strcmp(command, "net-enabled") == 0)
        return TRACED_ENABLED_IN("net");
    else if (strcmp(command, "fork") == 0)
        in_child(name, number);
    else if (strcmp(command, "rename") == 0)
        prctl(PR_SET_NAME, name);
    else if (strcmp(command, "pause") == 0)
        traced_pause();
    else if (strcmp(command, "resume") == 0)
        traced_resume();
    else if (strcmp(command, "close-all") == 0)
        closefrom(3);
    else
        exit(2);
    return 0;
}

int main(void) {
    char line[256];
    while (fgets(line, sizeof(line), stdin)) {
        const char *command = strtok(line, " \n"), *name = strtok(NULL, " \n"), *number = strtok(NULL, " \n");
        if (strcmp(command, "status") == 0)
            puts(traced_status());
        else
            printf("%d\n", obey(command, name ?: "", number ? strtol(number, NULL, 10) : 1));
        fflush(stdout);
    }
    return 0;
}
