/* Built with -finstrument-functions. The first argument picks what it does. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <traced.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function))

static volatile int total;
static sigjmp_buf landing;

static void leaf(void) {
    total++;
}

APART static void branch(void) {
    TRACED_SCOPE("by hand");
    TRACED_ARG("total", total);
    leaf();
    leaf();
}

APART static int recurse(int n) {
    return n == 0 ? total : recurse(n - 1);
}

APART static void *worker(void *unused) {
    branch();
    return unused;
}

static void tree(void) {
    branch();
    recurse(2);
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

APART static void jump(void) {
    siglongjmp(landing, 1);
}

APART static void dive(int n) {
    if (n == 0)
        jump();
    else if (total >= 0)
        dive(n - 1);
}

APART static void large_frame(void) {
    volatile char buffer[8192];
    buffer[total % 2] = 1;
    total += buffer[total % 2];
}

APART static void jumps(void) {
    for (volatile int i = 0; i < 3; i++)
        if (!sigsetjmp(landing, 0))
            dive(1);
    large_frame();
}

APART static void on_signal(int number) {
    total += number;
    leaf();
}

/* The handler's stack lies above the frames that it interrupts. */
APART static void raises(void) {
    raise(SIGUSR1);
    leaf();
}

APART static void signals(void) {
    char stack[65536];
    sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, NULL);
    raises();
    sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
}

UNTRACED static void on_alarm(int number) {
    siglongjmp(landing, number);
}

/* Most of these alarms arrive inside a hook. */
APART static void timeouts(void) {
    signal(SIGALRM, on_alarm);
    for (volatile int i = 0; i < 20; i++) {
        if (!sigsetjmp(landing, 1)) {
            setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL);
            for (;;)
                leaf();
        }
        large_frame();
    }
}

APART static void slow(void) {
    TRACED_ARG("kept", 1);
    branch();
    TRACED_ARG("also", "kept");
    usleep(120000);
}

APART static void durations(void) {
    for (int i = 0; i < 20000; i++)
        branch();
    slow();
}

APART static void dies(void) {
    usleep(120000);
    raise(SIGKILL);
}

UNTRACED static void on_child(int number) {
    _exit(number);
}

/* Prints what a program could notice of the helper process. */
static void plugins(char **paths) {
    signal(SIGCHLD, on_child);
    for (void *first = NULL; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW);
        int (*entry)(void) = (int (*)(void))dlsym(plugin, "entry");
        first = first ?: (void *)entry;
        errno = EDOM;
        int result = entry();
        printf("%d, errno %d, %s address, ", result, errno, first == (void *)entry ? "same" : "another");
        printf("wait %d\n", wait(NULL));
        dlclose(plugin);
    }
}

static void serve(void) {
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        branch();
        puts(traced_status());
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = { { "tree", tree },         { "jumps", jumps },         { "signals", signals },
                  { "timeouts", timeouts }, { "durations", durations }, { "dies", dies },
                  { "serve", serve } };
    for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(modes[0]); i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    if (argc > 1 && strcmp(argv[1], "plugins") == 0)
        plugins(argv + 2);
    return 0;
}
