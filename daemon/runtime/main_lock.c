#include "daemon/runtime/main_lock.h"

/* The lock is held for about a microsecond at a time, so spinning for it is quicker than sleeping. */
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static _Thread_local bool runs_in_parallel;
static _Thread_local unsigned depth;

bool main_lock_take(void) {
    if (runs_in_parallel && depth++ == 0)
        pthread_mutex_lock(&lock);
    return runs_in_parallel;
}

void main_lock_release(const bool *guard) {
    if (*guard && --depth == 0)
        pthread_mutex_unlock(&lock);
}

void main_lock_set_parallel(bool is_parallel) {
    runs_in_parallel = is_parallel;
}

bool main_lock_is_parallel(void) {
    return runs_in_parallel;
}

void main_lock_assert(pthread_t main_thread) {
    g_assert(runs_in_parallel ? depth > 0 : pthread_equal(main_thread, pthread_self()));
}
