/* record --calls. */
#include "ctl/record/calls/setup.h"
#include "ctl/record/recorder.h"

static bool prepare(void *setup, Job *job, GError **error) {
    return call_setup_prepare(setup, job->launch->command[0], NULL, &job->launch->environment, error);
}

static bool finish(void *setup, Job *job, GError **error) {
    return call_setup_complete(setup, job->capture_fd, error);
}

static bool say_missing(void *self, Job *job, G_GNUC_UNUSED GError **error) {
    const CallSetup *setup = self;
    if (setup->libraries && !setup->saw_calls && !job->is_filtered) {
        call_setup_say_none_seen(setup);
        job->has_said_missing = true;
    }
    return true;
}

const Recorder calls_recorder = {
    sizeof(CallSetup), { calls_option, call_setup_options }, .prepare = prepare,
    .finish = finish,  .say_missing = say_missing,           .clear = (GDestroyNotify)call_setup_clear,
};
