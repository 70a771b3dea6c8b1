#include "daemon/lib/base/limit.h"

#include "ipc/arena.h"

#define LIMIT_DEFAULT(field, name, type, initial, ...) .field = (initial),
#define LIMIT_OPTION(field, name, type, initial, low, high, help)                                            \
    { "max-" name, 0, OPTION_##type, offsetof(Limits, field), VALUE_NAME_##type, help, NULL, low, high },

#define VALUE_NAME_COUNT "N"
#define VALUE_NAME_SIZE "SIZE"
#define VALUE_NAME_DURATION "TIME"

Limits limits = { ALL_LIMITS(LIMIT_DEFAULT) };

const Option shared_limit_options[] = { SHARED_LIMITS(LIMIT_OPTION){ NULL } };
const Option tool_limit_options[] = { TOOL_LIMITS(LIMIT_OPTION){ NULL } };
const Option daemon_limit_options[] = { DAEMON_LIMITS(LIMIT_OPTION){ NULL } };
