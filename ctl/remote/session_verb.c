#include "ctl/remote/session_verb.h"

Reply *session_verb_call(const Invocation *invocation, Pb__Request__Verb verb, const OptionGroup *groups,
                         GError **error) {
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return NULL;
    Pb__Request request = request_new(verb, operands[0]);
    return daemon_call(&request, -1, error);
}
