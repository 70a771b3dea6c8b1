/* The daemon's options, which `tracedctl daemon` takes too. */
#pragma once

#include "daemon/lib/base/option.h"

/* What a user can make the daemon hold. */
typedef enum Resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_PROCESSES,
    RESOURCE_RINGS,
    RESOURCE_TOUCHED_BYTES,
    RESOURCE_NAME_BYTES,
    RESOURCE_SESSIONS,
    RESOURCE_STORED_BYTES,
    RESOURCE_EXPORTS,
    RESOURCE_KEPT_BYTES,
    RESOURCE_TRIGGER_BYTES,
    RESOURCE_PERF_EVENTS,
    N_RESOURCES,
} Resource;

typedef enum LoopChoice {
    LOOP_AUTO,
    LOOP_IO_URING,
    LOOP_EPOLL,
} LoopChoice;

typedef struct DaemonSettings {
    uint64_t limits[N_RESOURCES];
    char *socket_path, *state_dir, *config_dir, *admin_group;
    int loop;
    uint64_t ready_fd; /* 0 means none. */
    bool is_private;
} DaemonSettings;

extern const Option quota_options[]; /* They are in the order of Resource. */
extern const Option daemon_options[];

DaemonSettings daemon_settings_default(void);
void daemon_settings_clear(DaemonSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DaemonSettings, daemon_settings_clear)
