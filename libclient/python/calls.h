/*
 * Automatic tracing of calls. A hook slows the whole interpreter, so it is installed only while a session
 * records the process. Between sessions a sleeping thread watches for the next. All of this needs the GIL.
 */
#pragma once

#include "libclient/python/sites.h"
#include "libclient/python/stack.h"
#include "libclient/python/thread_name.h"

/* Switches tracing on or off. Returns false with an exception set, as does hook_install(). */
bool calls_trace(bool on);
/* hook_profile.c (3.11) and hook_monitoring.c (later versions) each define these two. */
bool hook_install(void);
void hook_remove(void);

/* Installs or removes the hook, as is needed now. */
void calls_follow_session(void);

static inline void call_begin(const void *key, struct traced_site *site) {
    if (!site || !stack_prepare())
        return;
    traced_scope scope = traced_site_begin(site);
    stack_push(key, scope, stack_generation);
    if (UNLIKELY(!scope))
        calls_follow_session();
    else
        thread_name_follow();
}
