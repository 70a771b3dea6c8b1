/*
 * Runs each line of its input on one of its threads. A line is the thread's number and then its steps:
 * "S<name>" opens a scope and "s" ends it, "B<name>" and "b" are a begin and an end, "A<size>" is an
 * argument, "M" a mark, and "X" ends the thread. A name's first letter is its category. The answer is the
 * thread's id and the time before each step and after the last; to an empty line, the status.
 */
#include <semaphore.h>

#include "scenario.h"

#define N_THREADS 8
#define MAX_DEPTH 1024

typedef struct Actor {
    pthread_t thread;
    sem_t cue;
    int is_alive, depth;
    traced_scope open[MAX_DEPTH];
} Actor;

static sem_t done;
static char *steps;

static void perform(Actor *actor, const char *step) {
    static struct traced_site key = { .name = "size", .kind = TRACED_SITE_ARG };
    static char text[4096];
    struct traced_site site = { .category = step[0] && step[1] == 'a' ? "a" : "b", .name = step + 1 };
    if (*step == 'S')
        actor->open[actor->depth++] = traced_site_begin(&site);
    else if (*step == 's')
        traced_scope_end(actor->open[--actor->depth]);
    else if (*step == 'B')
        traced_begin(site.category, site.name);
    else if (*step == 'b')
        traced_end();
    else if (*step == 'A')
        traced_site_arg_text(&key, memset(text, 'x', sizeof(text)), strtoul(step + 1, NULL, 10));
    else if (*step == 'M')
        TRACED_MARK_IN("a", "mark");
    else
        actor->is_alive = actor->depth = 0;
}

static void *act(void *context) {
    for (Actor *actor = context; actor->is_alive; sem_post(&done)) {
        sem_wait(&actor->cue);
        printf("%d %lu", gettid(), traced_now());
        for (char *step = strtok(steps, " \n"); step; step = strtok(NULL, " \n")) {
            perform(actor, step);
            printf(" %lu", traced_now());
        }
    }
    return NULL;
}

static void cue(Actor *actor) {
    if (!actor->is_alive) {
        actor->is_alive = 1;
        sem_init(&actor->cue, 0, 0);
        actor->thread = start_thread(act, actor);
    }
    sem_post(&actor->cue);
    sem_wait(&done);
    if (!actor->is_alive)
        pthread_join(actor->thread, NULL);
}

int main(void) {
    static Actor actors[N_THREADS];
    char *line = NULL;
    sem_init(&done, 0, 0);
    for (size_t size = 0; getline(&line, &size, stdin) > 0; puts(""), fflush(stdout))
        if (*line == '\n')
            fputs(traced_status(), stdout);
        else
            cue(&actors[strtoul(line, &steps, 10) % N_THREADS]);
    _exit(0);
}
