/* Lets the libraries tell of their progress without printing. */
#pragma once

/* The handler is called now and then during long work of this thread, with the share that is done. */
typedef void ProgressHandler(const char *activity, double done);
void capture_set_progress_handler(ProgressHandler *handler);
void capture_progress(const char *activity, double done);
