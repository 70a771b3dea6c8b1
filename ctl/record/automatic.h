/* record's options for tracing every function and every Python call, and for keeping their volume down. */
#pragma once

#include "daemon/lib/base/option.h"

typedef struct Automatic {
    bool functions, python;
    uint64_t depth;
    int64_t min_duration_ns;
} Automatic;

extern const Option automatic_options[];

/* All of these options reach the command, and its descendants, through the environment. */
bool automatic_prepare(const Automatic *automatic, char ***environment, GError **error);
/* Says what to do about a source that was asked for and gave nothing. Returns whether there was one. */
bool automatic_say_missing(const Automatic *automatic, int capture_fd, bool is_filtered);
