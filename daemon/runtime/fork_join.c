#include "daemon/runtime/fork_join.h"

#include <sched.h>

#include "daemon/runtime/main_lock.h"
#include "daemon/runtime/worker.h"

struct ForkJoin {
    pthread_t helpers[FORK_JOIN_MAX_THREADS - 1];
    unsigned n_helpers;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_joined;
    Callback *work;
    void *context;
    unsigned n_wanted, n_working;
    bool is_closing;
};

static void *help(void *context) {
    ForkJoin *pool = context;
    main_lock_set_parallel(true);
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_closing) {
        if (pool->n_wanted == 0) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        pool->n_wanted--;
        pool->n_working++;
        pthread_mutex_unlock(&pool->lock);
        pool->work(pool->context);
        pthread_mutex_lock(&pool->lock);
        if (--pool->n_working == 0)
            pthread_cond_signal(&pool->has_joined);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

ForkJoin *fork_join_new(void) {
    ForkJoin *pool = g_new(ForkJoin, 1);
    *pool = (ForkJoin){ .lock = PTHREAD_MUTEX_INITIALIZER,
                        .has_work = PTHREAD_COND_INITIALIZER,
                        .has_joined = PTHREAD_COND_INITIALIZER };
    return pool;
}

void fork_join_free(ForkJoin *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    while (pool->n_helpers > 0)
        pthread_join(pool->helpers[--pool->n_helpers], NULL);
    g_free(pool);
}

unsigned fork_join_max_threads(void) {
    cpu_set_t allowed;
    /* This fails only on a machine with more CPUs than the set can hold. */
    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return FORK_JOIN_MAX_THREADS;
    return MIN(CPU_COUNT(&allowed), FORK_JOIN_MAX_THREADS);
}

void fork_join_run(ForkJoin *pool, unsigned n_threads, Callback *work, void *context) {
    if (n_threads <= 1) {
        work(context);
        return;
    }
    while (pool->n_helpers + 1 < MIN(n_threads, FORK_JOIN_MAX_THREADS) &&
           thread_start(&pool->helpers[pool->n_helpers], "drain", help, pool, NULL))
        pool->n_helpers++;

    pthread_mutex_lock(&pool->lock);
    pool->work = work;
    pool->context = context;
    pool->n_wanted = n_threads - 1;
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 1; i < n_threads; i++)
        pthread_cond_signal(&pool->has_work);

    main_lock_set_parallel(true);
    work(context);
    main_lock_set_parallel(false);

    pthread_mutex_lock(&pool->lock);
    pool->n_wanted = 0;
    while (pool->n_working > 0)
        pthread_cond_wait(&pool->has_joined, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
