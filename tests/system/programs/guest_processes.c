/* The ways in which a traced process is born, changes and dies. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "scenario.h"

#define N_FILES 80
#define N_FORKERS 8

static void check_files_are_untouched(void) {
    struct stat status;
    for (int fd = 3; fd < 3 + N_FILES; fd++)
        CHECK(fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0 &&
              status.st_nlink == 1);
}

static void close_everything(void) {
    scopes("before", 1);
    closefrom(3);
    for (int fd = 3; fd < 3 + N_FILES; fd++)
        CHECK(open("file", O_RDWR | O_CREAT, 0600) == fd);
    pid_t child = fork();
    scopes(child ? "parent" : "child", 3);
    check_files_are_untouched();
    if (child == 0)
        _exit(0);
    reap(child);
}

static void daemonize(void) {
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    TRACED_SCOPE("launcher");
    scopes("before", 2);
    CHECK(daemon(1, 1) == 0);
    scopes("after", 3);
    printf("%d\n", getpid());
    CHECK(sigwaitinfo(&term, NULL) == SIGTERM);
    scopes("stopping", 1);
}

static void die(void) {
    TRACED_SCOPE("open");
    scopes("done", 3);
    if (number_at(0) == 0)
        _exit(0);
    signal((int)number_at(0), SIG_DFL);
    raise((int)number_at(0));
}

static void brief(void) {
    TRACED_SCOPE("brief");
    TRACED_ARG("pid", getpid());
}

static void many_brief(void) {
    for (long i = 0; i < number_at(0); i++) {
        pid_t child = fork();
        if (child == 0) {
            brief();
            _exit(0);
        }
        reap(child);
    }
}

/* Forks while the other threads connect, take rings, add names and write. */
static void *fork_often(void *start) {
    pthread_barrier_wait(start);
    for (int i = 0; i < 4; i++) {
        if (gettid() % 2)
            scopes("parent", 100);
        pid_t child = fork();
        if (child == 0) {
            scopes("child", 10);
            _exit(0);
        }
        if (gettid() % 2 == 0)
            scopes("parent", 100);
        reap(child);
    }
    return NULL;
}

static void fork_from_threads(void) {
    pthread_barrier_t start;
    pthread_t threads[N_FORKERS];
    pthread_barrier_init(&start, NULL, N_FORKERS);
    for (int i = 0; i < N_FORKERS; i++)
        threads[i] = start_thread(fork_often, &start);
    for (int i = 0; i < N_FORKERS; i++)
        pthread_join(threads[i], NULL);
}

static char *guarded_page;
static volatile pid_t handlers_child;
static int parent_is_done[2];

static void fork_in_handler(__attribute__((unused)) int number) {
    mprotect(guarded_page, 1, PROT_READ);
    handlers_child = fork();
    if (handlers_child == 0) {
        CHECK(read(parent_is_done[0], &(char){ 0 }, 1) == 1);
        scopes("child's handler", number_at(0));
    }
}

/* Copying the value faults, so the handler runs in mid-event. The child finishes that event last. */
static void fork_in_mid_event(void) {
    guarded_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = fork_in_handler }, NULL);
    CHECK(pipe(parent_is_done) == 0);
    static struct traced_site key = { .name = "key", .kind = TRACED_SITE_ARG };
    traced_begin("guest", "interrupted");
    traced_site_arg_bytes(&key, guarded_page, 100);
    traced_end();
    scopes(handlers_child ? "parent" : "child", 5);
    if (handlers_child == 0)
        _exit(0);
    CHECK(write(parent_is_done[1], "", 1) == 1);
    reap(handlers_child);
}

static void leaf(void) {
    scopes(operands[0], 1);
}

static void become_leaf(const char *name) {
    execl(program_path, program_path, "leaf", name, NULL);
    _exit(1);
}

static void run_vforked(const char *name) {
    pid_t child = vfork(); /* NOLINT: what programs do there is the subject */
    if (child == 0) {
        TRACED_MARK("in vfork"); /* NOLINT */
        become_leaf(name);
    }
    reap(child);
}

static void start_programs(void) {
    TRACED_SCOPE("main");
    run_vforked("vforked");
    pid_t child;
    CHECK(posix_spawn(&child, program_path, NULL, NULL, (char *[]){ "guest", "leaf", "spawned", NULL },
                      environ) == 0);
    reap(child);

    /* This one runs no fork handlers. */
    child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        scopes("cloned", 1);
        _exit(0);
    }
    reap(child);

    if ((child = fork()) == 0) {
        run_vforked("vforked by a child");
        scopes("forked", 1);
        become_leaf("replaced");
    }
    reap(child);
    scopes("last", 1);
}

static void enter_user_namespace(void) {
    scopes("outside", 1);
    CHECK(unshare(CLONE_NEWUSER) == 0);
    scopes("inside", 1);
}

static void keep_scope_across_fork(void) {
    pid_t child;
    {
        TRACED_SCOPE("across");
        TRACED_BEGIN("begun");
        child = fork();
        scopes(child ? "parent inside" : "child inside", 1);
        TRACED_END();
    }
    scopes(child ? "parent after" : "child after", 1);
    if (child == 0)
        _exit(0);
    reap(child);
}

static void load_plugins(void) {
    for (char **path = operands; *path; path++) {
        void *plugin = dlopen(*path, RTLD_NOW);
        CHECK(plugin);
        void *(*work)(void *) = (void *(*)(void *))dlsym(plugin, "work");
        printf("%p\n", (void *)work);
        work(NULL);
        CHECK(dlclose(plugin) == 0 && !dlopen(*path, RTLD_NOW | RTLD_NOLOAD));
    }
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    reap(child);
}

static void use_heap_names(void) {
    char *text = strdup("from the heap");
    traced_begin(text, text);
    traced_arg_string(text, text);
    explicit_bzero(text, strlen(text));
    free(text);
    traced_end();
}

static void use_text(void) {
    pthread_setname_np(pthread_self(), operands[0]);
    traced_begin(operands[0], operands[0]);
    traced_arg_string(operands[0], operands[0]);
    traced_counter_set(operands[0], operands[0], 1);
    traced_end();
}

int main(__attribute__((unused)) int argc, char **argv) {
    static const Scenario scenarios[] = {
        { "close", close_everything },
        { "daemonize", daemonize },
        { "die", die },
        { "brief", brief },
        { "many-brief", many_brief },
        { "fork-from-threads", fork_from_threads },
        { "fork-in-mid-event", fork_in_mid_event },
        { "leaf", leaf },
        { "start-programs", start_programs },
        { "unshare", enter_user_namespace },
        { "scope-across-fork", keep_scope_across_fork },
        { "plugins", load_plugins },
        { "heap-names", use_heap_names },
        { "text", use_text },
        { 0 },
    };
    return play_scenario(scenarios, argv);
}
