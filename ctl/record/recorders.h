/* All the recorders, with the settings that one command line gave them. */
#pragma once

#include "ctl/cli/verb.h"
#include "ctl/record/recorder.h"

typedef struct Recorders Recorders;

/* `groups` are the verb's own options, which the recorders' follow. */
Recorders *recorders_new(Job *job, bool for_command, const OptionGroup *groups);
void recorders_free(Recorders *recorders);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorders, recorders_free)

const OptionGroup *recorders_options(const Recorders *recorders);
/* Takes each recorder through a step, such as `check`, and stops at the first failure. */
#define recorders_run(recorders, step, error) recorders_run_at(recorders, offsetof(Recorder, step), error)
bool recorders_run_at(Recorders *recorders, size_t step_offset, GError **error);
