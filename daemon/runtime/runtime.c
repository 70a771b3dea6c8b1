#include "daemon/runtime/runtime.h"

#include "daemon/lib/base/procfs.h"
#include "daemon/runtime/closer.h"
#include "ipc/clock.h"

struct Latch {
    Runtime *runtime;
    unsigned n_refs;
    Callback *done;
    void *context;
};

Runtime *runtime_new(const DaemonSettings *settings, GError **error) {
    Runtime *runtime = g_new0(Runtime, 1);
    runtime->settings = *settings;
    runtime->boot_id = procfs_boot_id();
    runtime->quotas = quotas_new(settings->limits);
    timebase_init(&runtime->timebase);
    if ((runtime->loop = loop_new(settings->loop, error)) &&
        (runtime->proc_worker = worker_new(runtime->loop, "proc", error)) &&
        (runtime->disk_worker = worker_new(runtime->loop, "disk", error)) &&
        (runtime->chore_worker = worker_new(runtime->loop, "chores", error)) &&
        (runtime->snapshot_worker = worker_new(runtime->loop, "snapshots", error)))
        return runtime;
    runtime_free(runtime);
    return NULL;
}

bool runtime_free(Runtime *runtime) {
    worker_free(runtime->snapshot_worker);
    worker_free(runtime->proc_worker);
    worker_free(runtime->disk_worker);
    worker_free(runtime->chore_worker);
    loop_free(runtime->loop);
    closer_finish();
    bool is_balanced = quotas_free(runtime->quotas);
    g_free(runtime->boot_id);
    g_free(runtime);
    return is_balanced;
}

Runtime *runtime_hold(Runtime *runtime) {
    loop_assert_thread(runtime->loop);
    runtime->n_holds++;
    return runtime;
}

void runtime_release(Runtime *runtime) {
    loop_assert_thread(runtime->loop);
    runtime->n_holds--;
}

bool runtime_wait_for_holds(Runtime *runtime, int64_t patience_ns) {
    bool is_out_of_time = false;
    Timer deadline = { .callback = set_flag, .context = &is_out_of_time };
    timer_arm(&deadline, runtime->loop, monotonic_ns() + patience_ns);
    while (runtime->n_holds > 0 && !is_out_of_time)
        loop_turn(runtime->loop);
    timer_disarm(&deadline);
    return runtime->n_holds == 0;
}

Latch *latch_new(Runtime *runtime, Callback *done, void *context) {
    return g_memdup2(&(Latch){ runtime_hold(runtime), 1, done, context }, sizeof(Latch));
}

Latch *latch_ref(Latch *latch) {
    latch->n_refs++;
    return latch;
}

static void finish_latch(void *context) {
    g_autofree Latch *latch = context;
    latch->done(latch->context);
    runtime_release(latch->runtime);
}

void latch_release(void *context) {
    Latch *latch = context;
    if (--latch->n_refs == 0)
        loop_post(latch->runtime->loop, finish_latch, latch);
}
