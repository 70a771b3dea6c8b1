/* The common part of the verbs that send one request about one session. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/remote/connection.h"

/* Parses NAME and the options of `groups`, which may be NULL, and makes the request. */
Reply *session_verb_call(const Invocation *invocation, Pb__Request__Verb verb, const OptionGroup *groups,
                         GError **error);
