#include "ctl/remote/session_verb.h"

Reply *session_verb_call(const Verb *verb, Pb__Request__Verb request_verb, const OptionGroup *groups,
                         int argc, char **argv, GError **error) {
    char **operands = cli_parse(verb, argc, argv, groups ?: &(OptionGroup){ NULL }, error);
    if (!operands || !cli_expect_operands(verb, operands, 1, 1, error))
        return NULL;
    Pb__Request request = request_new(request_verb, operands[0]);
    return daemon_call(&request, -1, error);
}

int session_verb_run(const Verb *verb, Pb__Request__Verb request_verb, int argc, char **argv,
                     GError **error) {
    g_autoptr(Reply) reply = session_verb_call(verb, request_verb, NULL, argc, argv, error);
    return reply ? EXIT_SUCCESS : EXIT_FAILURE;
}
