/*
 * A server in which every 50th request meets the trouble that the argument names. Its time passes in sleeps,
 * and the trouble is long, so that a busy machine's own delays cannot outweigh it.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <traced.h>
#include <unistd.h>

#define N_REQUESTS 200
#define TROUBLE_US 150000

typedef struct Job {
    uint64_t id;
    uint64_t slow;
} Job;

static const char *trouble;
static int link_to_store[2];

static bool strikes(const char *name, bool slow) {
    return slow && strcmp(trouble, name) == 0;
}

static void serve_store(void) {
    for (Job job; read(link_to_store[1], &job, sizeof(job)) == sizeof(job);) {
        if (strikes("queue", job.slow))
            usleep(TROUBLE_US);
        TRACED_SCOPE("store");
        TRACED_FLOW_IN(job.id);
        {
            TRACED_SCOPE("fsync");
            usleep(strikes("remote", job.slow) ? TROUBLE_US : 100);
        }
        job.id = traced_new_id();
        TRACED_FLOW_OUT(job.id);
        if (write(link_to_store[1], &job, sizeof(job)) != sizeof(job))
            _exit(1);
    }
}

static void call_store(bool slow) {
    TRACED_SCOPE("call");
    Job job = { traced_new_id(), slow };
    TRACED_FLOW_OUT(job.id);
    if (write(link_to_store[0], &job, sizeof(job)) != sizeof(job) ||
        read(link_to_store[0], &job, sizeof(job)) != sizeof(job))
        _exit(1);
    TRACED_FLOW_IN(job.id);
}

static void request(int number) {
    bool slow = number % 50 == 25;
    TRACED_SCOPE("request");
    TRACED_ARG("id", number);
    TRACED_ARG("tenant", slow ? "acme" : number % 2 ? "north" : "south");
    {
        TRACED_SCOPE("render");
        usleep(1000);
    }
    for (int i = 0; i < (strikes("repeat", slow) ? 1000 : 1); i++) {
        TRACED_SCOPE("query");
        usleep(100);
    }
    call_store(slow);
}

int main(int argc, char **argv) {
    trouble = argc > 1 ? argv[1] : "";
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link_to_store) < 0)
        return 1;
    if (fork() == 0) {
        pthread_setname_np(pthread_self(), "store");
        close(link_to_store[0]);
        serve_store();
        return 0;
    }
    for (int i = 0; i < N_REQUESTS; i++)
        request(i);
    close(link_to_store[0]);
    int status = 1;
    wait(&status);
    return status != 0;
}
