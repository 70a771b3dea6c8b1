/* Every verb, in the order of --help. Each is defined in the file of its name. */
#pragma once

#include "ctl/cli/cli.h"

// clang-format off
#define FOR_EACH_VERB(X) \
    X(record) X(calls) X(attach) \
    X(info) X(report) X(explain) X(diff) X(export) X(open) X(top) X(ticks) \
    X(ps) X(start) X(stop) X(pause) X(resume) X(clear) X(delete) X(list) X(status) \
    X(triggers) X(snapshot) X(snapshots) \
    X(daemon) X(doctor) X(limits)
// clang-format on

#define DECLARE_VERB(name) extern const Verb verb_##name;
FOR_EACH_VERB(DECLARE_VERB)
