/* What the verbs share that send one request about one session. */
#pragma once

#include "ctl/cli/cli.h"
#include "ctl/remote/connection.h"

/* Parses NAME and the options of `groups`, which may be NULL, and makes the request. */
Reply *session_verb_call(const Verb *verb, Pb__Request__Verb request_verb, const OptionGroup *groups,
                         int argc, char **argv, GError **error);
/* The same for a verb that has no options and prints nothing. Returns the exit status. */
int session_verb_run(const Verb *verb, Pb__Request__Verb request_verb, int argc, char **argv, GError **error);
