#include "ctl/remote/session.h"

#include "daemon/lib/config/rule.h"

#define N_LOOKS 10
#define LOOK_INTERVAL_US (50 * G_TIME_SPAN_MILLISECOND)

Reply *session_verb_call(const Invocation *invocation, Pb__Request__Verb verb, const OptionGroup *groups,
                         GError **error) {
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return NULL;
    Pb__Request request = request_new(verb, operands[0]);
    return daemon_call(&request, -1, error);
}

void session_say_if_restricted(const Pb__SessionStatus *status, const SessionSpec *spec) {
    if (status->n_live_processes > 0 || !spec->units)
        return;
    Pb__Request request = request_new(PB__REQUEST__VERB__INFO, NULL);
    g_autoptr(Reply) reply = daemon_call(&request, -1, NULL);
    if (reply && reply->info && !reply->info->caller_is_administrator)
        cli_say("warning: you may trace only your own processes; a service that runs as another user takes "
                "root or the group tracedctl");
}

/* A rule is in doubt if it has a warning, or if it names a span and the session has seen no event yet. */
static bool is_in_doubt(const Pb__SessionStatus *status) {
    if (status->state != PB__SESSION_STATUS__STATE__RUNNING || status->n_live_processes == 0)
        return false;
    for (size_t i = 0; i < status->n_rules; i++) {
        g_auto(Rule) rule = { 0 };
        if (status->rules[i]->warning ||
            (status->n_events == 0 && rule_parse(&rule, status->rules[i]->text, NULL) && rule.name))
            return true;
    }
    return false;
}

void session_say_unseen_names(const char *session, const Pb__SessionStatus *status) {
    g_autoptr(Reply) reply = NULL;
    for (int i = 0; status && i < N_LOOKS && is_in_doubt(status); i++) {
        g_usleep(LOOK_INTERVAL_US);
        Pb__Request request = request_new(PB__REQUEST__VERB__STATUS, session);
        reply_free(reply);
        reply = daemon_call(&request, -1, NULL);
        status = reply ? reply->sessions[0] : NULL;
    }
    for (size_t i = 0; status && i < status->n_rules; i++)
        if (status->rules[i]->warning)
            cli_say("warning: %s", status->rules[i]->warning);
}
