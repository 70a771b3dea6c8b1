#include "ctl/cli/progress.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define DELAY_MS 500
#define PERIOD_MS 100
#define ERASE_LINE "\r\033[K"

static int64_t due_ms, wait_began_ms;
static const char *awaited;
static bool is_shown;

static int64_t now_ms(void) {
    return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

/* tcgetpgrp() fails on a terminal that does not control this process.
 * No shell's prompt is in the way there. */
static bool is_wanted(void) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           (foreground <= 0 || foreground == getpgrp());
}

/* The delay counts from the first work, so that many short passes show as well as one long one. */
static void draw(const char *activity, int amount, const char *unit) {
    int64_t now = now_ms();
    due_ms = due_ms ?: now + DELAY_MS;
    if (now < due_ms)
        return;
    due_ms = now + PERIOD_MS;
    if (is_wanted())
        is_shown = fprintf(stderr, ERASE_LINE "%s: %d%s\r", activity, amount, unit) > 0;
}

void progress_show(const char *activity, double done) {
    if (done >= 1)
        progress_end();
    else
        draw(activity, (int)(done * 100), "%");
}

void progress_begin_wait(const char *activity) {
    awaited = activity && is_wanted() ? activity : NULL;
    wait_began_ms = now_ms();
}

int progress_poll(struct pollfd *fds, nfds_t n_fds, int timeout_ms) {
    for (; awaited && timeout_ms > PERIOD_MS; timeout_ms -= PERIOD_MS) {
        int n_ready = TEMP_FAILURE_RETRY(poll(fds, n_fds, PERIOD_MS));
        if (n_ready != 0)
            return n_ready;
        draw(awaited, (int)((now_ms() - wait_began_ms) / 1000), " s");
    }
    return TEMP_FAILURE_RETRY(poll(fds, n_fds, timeout_ms));
}

void progress_end(void) {
    if (is_shown)
        fputs(ERASE_LINE, stderr);
    is_shown = false;
    awaited = NULL;
}
