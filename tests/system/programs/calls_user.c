/* Calls the demo library in the way that its argument names, and prints what it gets. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <traced.h>
#include <ucontext.h>
#include <unistd.h>

#include "calls_demo.h"

static void values(void) {
    int handle = 0;
    printf("%d\n", demo_add(2, -5));
    demo_nothing();
    printf("%g\n", demo_scale(0.1F, 2.5, true));
    printf("%d\n", demo_open("file", DEMO_READ | DEMO_SYNC, BLUE, &handle));
    printf("%d\n", demo_open("busy", 64, 9, &handle));
    printf("%zu\n", strlen(demo_name(200, -300)));
    printf("%ld\n", demo_many(1, 2, 3, 4, 5, 6, 7, 8, -9, "ten"));
}

#ifdef __x86_64__
typedef double Wide __attribute__((vector_size(32)));
Wide demo_vectors(Wide a, Wide b);

__attribute__((target("avx"))) static void vectors(void) {
    Wide product = demo_vectors((Wide){ 1, 2, 3, 4 }, (Wide){ 5, 6, 7, 8 });
    printf("%g %g %g %g\n", product[0], product[1], product[2], product[3]);
}
#endif

static void conventions(void) {
    printf("%g\n", demo_sum(11, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11.));
    printf("%ld\n", demo_big(1, (Big){ .words[199] = 41 }).words[0]);
    Point point = demo_point((Point){ 1.5, 2.5 });
    printf("%g %g %.18Lg\n", point.x, point.y, demo_wide(1));
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        vectors();
#endif
    errno = EDOM;
    demo_nothing();
    printf("%d\n", errno);
    demo_fail(EXDEV);
    printf("%d\n", errno);
    printf("%d %s\n", demo_is_add(demo_add), demo_own_file());
    printf("%d\n", demo_is_add((int (*)(int, int))dlsym(RTLD_DEFAULT, "demo_add")));
}

static void bad_pointers(void) {
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'x', page);
    mprotect(pages + page, page, PROT_NONE);
    demo_ignore(NULL, NULL);
    demo_ignore((char *)8, (int *)-4);
    demo_ignore(pages + page, (int *)(pages + page - 2));
    demo_ignore(pages + page - 3, NULL);
    demo_ignore(pages, NULL);
}

static void heap_pointers(void) {
    size_t page = getpagesize();
    char *guard = aligned_alloc(page, page), *text = strdup("on the heap");
    demo_ignore(text, NULL);
    char *returned = (char *)sbrk(4 * (intptr_t)page) + 2 * page;
    demo_ignore(strcpy(returned, "at its end"), NULL); // NOLINT(*.strcpy): there is room
    sbrk(-4 * (intptr_t)page);
    demo_ignore(returned, NULL);
    mprotect(guard, page, PROT_NONE);
    demo_ignore(guard, (int *)guard);
    demo_ignore(text, NULL);
    mprotect(guard, page, PROT_READ | PROT_WRITE);
    free(guard);
    free(text);
}

static jmp_buf landing;

static int jump_out(int value) {
    longjmp(landing, value);
}

static int add_one(int value) {
    TRACED_SCOPE("callback");
    return demo_add(value, 1);
}

static int add_by_tail_call(int value) {
    return demo_add(value, 1);
}

static int catch_jump(int value) {
    if (!setjmp(landing))
        demo_call(jump_out, 1);
    return value;
}

static void nesting(void) {
    TRACED_SCOPE("outer");
    printf("%d\n", demo_call(add_one, 1));
}

static void jumps(void) {
    for (volatile int i = 0; i < 300; i++)
        if (!setjmp(landing))
            demo_call(jump_out, 1);
    printf("%d\n", demo_call(catch_jump, 5));
    printf("%d\n", demo_jump(add_by_tail_call, 7));
}

static int recurse(int depth) {
    return depth > 0 ? demo_call(recurse, depth - 1) + 1 : 0;
}

static void deep(void) {
    printf("%d\n", recurse(1000));
}

static ucontext_t contexts[2];

static int switch_from(int side) {
    swapcontext(&contexts[side], &contexts[!side]);
    return side;
}

static void coroutine(void) {
    while (true)
        printf("coroutine %d\n", demo_call(switch_from, 1));
}

static void coroutines(void) {
    static char stack[1 << 16];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
    makecontext(&contexts[1], coroutine, 0);
    for (int i = 0; i < 3; i++)
        printf("main %d\n", demo_call(switch_from, 0));
}

static void *add_many(void *sum) {
    for (int i = 0; i < 1000; i++)
        *(int *)sum = demo_add(*(int *)sum, 1);
    return NULL;
}

static void threads(void) {
    pthread_t ids[4];
    int sums[4] = { 0 };
    for (int i = 0; i < 4; i++)
        pthread_create(&ids[i], NULL, add_many, &sums[i]);
    for (int i = 0; i < 4; i++)
        printf("%d\n", pthread_join(ids[i], NULL) + sums[i]);
}

static int fork_now(__attribute__((unused)) int value) {
    return fork();
}

static void children(void) {
    int status;
    if (demo_call(fork_now, 0) == 1)
        _exit(demo_add(1, 2));
    wait(&status);
    printf("%d\n", WEXITSTATUS(status));
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is what the test is about
    if (vfork() == 0) {
        execl("/bin/sh", "sh", "-c", "exit 4", NULL);
        _exit(1);
    }
    wait(&status);
    printf("%d\n", WEXITSTATUS(status));
}

static volatile sig_atomic_t n_signals;

static void on_signal(__attribute__((unused)) int number) {
    n_signals = demo_add(n_signals, 1); // NOLINT(bugprone-signal-handler): it is safe
}

static void signals(void) {
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
    int n_wrong = 0;
    for (int i = 0; n_signals < 200; i++)
        n_wrong += demo_scale(2, i, false) != 2.0 * i;
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", n_wrong);
}

/* The library finds the plug-in by its own run path. */
static void plugin(void) {
    for (int i = 0; i < 2; i++) {
        void *library = demo_load("libplugin.so");
        printf("%d\n", ((int (*)(void))dlsym(library, "plugin_run"))());
        dlclose(library);
    }
    printf("%d\n", ((int (*)(int, int))demo_find("demo_add"))(7, 7));
}

static void repeats(void) {
    for (int i = 0; i < 6; i++)
        demo_add(i / 5, 0);
}

static void files(void) {
    char text[8];
    int fds[2];
    printf("%d\n", open("/no/such/file", O_RDONLY | O_CLOEXEC));
    if (pipe(fds) == 0 && write(fds[1], "a\0b", 3) == 3)
        printf("%zd\n", read(fds[0], text, sizeof(text)));
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    printf("%d\n", pthread_mutex_trylock(&mutex));
}

static int wait_for_line(int value) {
    return getchar() == EOF ? -1 : value;
}

/* Answers each line of input. */
static void server(void) {
    for (int i = 0; demo_call(wait_for_line, i) > 0; i++) {
        printf("%d\n", demo_add(i, i));
        fflush(stdout);
    }
}

int main(int argc, char **argv) {
#define SCENARIO(name)                                                                                       \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(values),   SCENARIO(conventions), SCENARIO(bad_pointers),  SCENARIO(nesting),
        SCENARIO(jumps),    SCENARIO(deep),        SCENARIO(coroutines),    SCENARIO(threads),
        SCENARIO(children), SCENARIO(signals),     SCENARIO(plugin),        SCENARIO(repeats),
        SCENARIO(files),    SCENARIO(server),      SCENARIO(heap_pointers),
    };
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof(scenarios) / sizeof(scenarios[0]); i++)
            if (strcmp(argv[word], scenarios[i].name) == 0)
                scenarios[i].run();
    return 3;
}
