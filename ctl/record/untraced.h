/*
 * Collects the warnings about programs that --functions, --calls or --python could not trace. The programs
 * append them to an anonymous file of tracedctl's, which they reach through /proc; see ipc/exec_check.h.
 */
#pragma once

#include "ctl/record/launch.h"

typedef struct Untraced {
    GPtrArray *warnings; /* NULL unless one of those tracers is on */
    int fd;
} Untraced;

void untraced_clear(Untraced *untraced);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Untraced, untraced_clear)

/*
 * Call this once the tracers have set their variables. It checks the command, and has it check its
 * descendants.
 */
bool untraced_prepare(Untraced *untraced, Launch *launch, GError **error);
/* Prints each distinct warning. Call this once the command has ended. */
void untraced_say(Untraced *untraced);
