/*
 * Sentinels are threads that only sleep, each on behalf of some clients. One owns its clients' gates as
 * robust futexes, so the kernel tells even an idle client when the daemon dies. It also waits on the futexes
 * of parked clients, so an idle daemon has no reason to wake.
 */
#pragma once

#include "daemon/runtime/loop.h"
#include "ipc/arena.h"

typedef struct Sentinels Sentinels;
typedef struct Post Post;

/* `on_wakeup` runs on the loop when any client has asked for a wake-up. */
Sentinels *sentinels_new(Loop *loop, Callback *on_wakeup, void *context);
void sentinels_free(Sentinels *sentinels);
/* False before Linux 5.16, where clients must be polled instead of parked. */
bool sentinels_can_wake(const Sentinels *sentinels);

/* Maps an arena's control page and puts it in a sentinel's care. */
Post *post_new(Sentinels *sentinels, int arena_fd, GError **error);
/* Takes the page out of that care; post_unmap() may then run on any thread. */
void post_abandon(Post *post);
void post_unmap(Post *post);

ControlPage *post_page(Post *post);
/* What the gate must hold for the kernel to see it as the daemon's. */
uint32_t post_owner(const Post *post);
void post_arm_wakeup(Post *post);
void post_disarm_wakeup(Post *post);
bool post_was_woken(Post *post);
