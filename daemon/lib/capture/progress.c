#include "daemon/lib/capture/progress.h"

static _Thread_local ProgressHandler *progress_handler;

void capture_set_progress_handler(ProgressHandler *handler) {
    progress_handler = handler;
}

void capture_progress(const char *activity, double done) {
    if (progress_handler)
        progress_handler(activity, done);
}
