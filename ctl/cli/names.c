#include "ctl/cli/names.h"

#include <glib.h>
#include <pwd.h>
#include <unistd.h>

char *user_name(uid_t uid) {
    const struct passwd *entry = getpwuid(uid);
    return entry ? g_strdup(entry->pw_name) : g_strdup_printf("%u", uid);
}

char *session_full_name(const Pb__SessionStatus *status) {
    g_autofree char *owner = status->owner == geteuid() ? NULL : user_name(status->owner);
    return owner ? g_strconcat(owner, ":", status->name, NULL) : g_strdup(status->name);
}

char *snapshot_source(const Pb__Snapshot *snapshot, const char *session) {
    const char *colon = strchr(session, ':');
    return g_strdup_printf("%.*s%s", colon ? (int)(colon + 1 - session) : 0, session, snapshot->source);
}
