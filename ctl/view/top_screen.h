/*
 * The screen of `tracedctl top`: a headline, a table of names or the tree of one instance, and a line of
 * keys. The verb waits for events and tells the screen of each, so the screen knows nothing of the daemon.
 */
#pragma once

#include "ctl/view/top.h"

typedef struct Screen Screen;
/* Takes a snapshot, and returns a message for the user, which the screen frees. */
typedef char *SnapshotTaker(void *context);

/* The title must outlive the screen. */
Screen *screen_open(Top *top, const char *title, SnapshotTaker *take_snapshot, void *context, GError **error);
/* Gives the terminal back. */
void screen_close(Screen *screen);

/* Returns when the interval ends, on the monotonic clock. */
int64_t screen_deadline(const Screen *screen);
/* Finishes the interval. After the last one, the screen keeps showing the sums of all. */
void screen_roll(Screen *screen, bool is_last);
void screen_resize(Screen *screen);
/* Reads the keys that wait. Returns false if the user wants to leave. */
bool screen_take_keys(Screen *screen);
