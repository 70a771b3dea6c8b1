/* What the guest_*.c programs share. Each runs the scenario that its first argument names. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <traced.h>
#include <unistd.h>

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: %s is false (errno %d)\n", __FILE__, __LINE__, #condition, errno);       \
            _exit(1);                                                                                        \
        }                                                                                                    \
    } while (0)

typedef struct Scenario {
    const char *name;
    void (*play)(void);
} Scenario;

static char **operands;
static const char *program_path;

static inline int play_scenario(const Scenario *scenarios, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    program_path = argv[0];
    operands = argv + 2;
    for (; scenarios->name; scenarios++)
        if (strcmp(scenarios->name, argv[1]) == 0) {
            scenarios->play();
            return 0;
        }
    return 2;
}

static inline long number_at(int operand) {
    return strtol(operands[operand], NULL, 10);
}

/* Also checks that errno is left alone. */
static inline void scopes(const char *name, long count) {
    for (long i = 0; i < count; i++) {
        errno = EDOM;
        traced_begin("guest", name);
        traced_end();
        __asm__ volatile("" ::: "memory");
        CHECK(errno == EDOM);
    }
}

/* Prints a line, and waits for the test's answer. */
static inline void meet(const char *line) {
    puts(line);
    CHECK(getchar() == '\n');
}

static inline void wait_for_status(const char *wanted) {
    while (strcmp(traced_status(), wanted) != 0)
        usleep(1000);
}

static inline void reap(pid_t child) {
    int status;
    CHECK(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    CHECK(pthread_create(&thread, &attributes, run, argument) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

/* A figure from /proc/self/status, such as "VmRSS", in KiB. */
static inline long memory_kib(const char *key) {
    char text[8192] = "";
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file && fread(text, 1, sizeof(text) - 1, file) > 0 && fclose(file) == 0 && strstr(text, key));
    return strtol(strstr(text, key) + strlen(key) + 1, NULL, 10);
}
