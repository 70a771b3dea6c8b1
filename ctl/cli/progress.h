/*
 * One line on standard error that shows how long work is getting on. It appears only on a terminal, in the
 * foreground, and once the work has taken a noticeable time. Only the main thread may call these functions.
 */
#pragma once

#include <poll.h>

/* Shows the share that is done. At 1 the line goes. */
void progress_show(const char *activity, double done);
/* Names work of unknown length in another process.
 * Until progress_end(), progress_poll() counts its seconds. */
void progress_begin_wait(const char *activity);
/* Polls, going on after a signal's handler. */
int progress_poll(struct pollfd *fds, nfds_t n_fds, int timeout_ms);
/* Erases the line, as must be done before anything else is printed. */
void progress_end(void);
