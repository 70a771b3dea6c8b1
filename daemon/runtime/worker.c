#include "daemon/runtime/worker.h"

#include "daemon/lib/base/units.h"

#define STACK_SIZE (2 * MIB)

struct Worker {
    Loop *loop;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    GQueue jobs;
    bool closing;
};

typedef struct WorkerJob {
    GList link;
    Callback *run, *done;
    void *context;
} WorkerJob;

bool thread_start(pthread_t *ret, const char *name, void *(*run)(void *), void *context, GError **error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int r = pthread_create(ret, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        return fail_errno(error, r, "the daemon cannot start a thread");
    pthread_setname_np(*ret, name);
    return true;
}

static WorkerJob *next_job(Worker *worker) {
    pthread_mutex_lock(&worker->lock);
    while (g_queue_is_empty(&worker->jobs) && !worker->closing)
        pthread_cond_wait(&worker->has_work, &worker->lock);
    WorkerJob *job = (WorkerJob *)g_queue_pop_head_link(&worker->jobs);
    pthread_mutex_unlock(&worker->lock);
    return job;
}

static void *work(void *context) {
    Worker *worker = context;
    for (WorkerJob *job; (job = next_job(worker)); g_free(job)) {
        if (job->run)
            job->run(job->context);
        if (job->done)
            loop_post(worker->loop, job->done, job->context);
    }
    return NULL;
}

Worker *worker_new(Loop *loop, const char *name, GError **error) {
    g_autofree Worker *worker = g_new(Worker, 1);
    *worker =
        (Worker){ .loop = loop, .lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER };
    return thread_start(&worker->thread, name, work, worker, error) ? g_steal_pointer(&worker) : NULL;
}

Loop *worker_loop(const Worker *worker) {
    return worker->loop;
}

pthread_t worker_thread(const Worker *worker) {
    return worker->thread;
}

void worker_free(Worker *worker) {
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_cond_signal(&worker->has_work);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    g_free(worker);
}

void worker_submit(Worker *worker, Callback *run, Callback *done, void *context) {
    WorkerJob *job = g_new(WorkerJob, 1);
    *job = (WorkerJob){ .run = run, .done = done, .context = context };
    pthread_mutex_lock(&worker->lock);
    g_queue_push_tail_link(&worker->jobs, &job->link);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->has_work);
}

void worker_after(Worker *worker, Callback *done, void *context) {
    worker_submit(worker, NULL, done, context);
}
