#include "ctl/cli/names.h"

#include <glib.h>
#include <pwd.h>
#include <unistd.h>

char *user_name(uid_t uid) {
    const struct passwd *entry = getpwuid(uid);
    return entry ? g_strdup(entry->pw_name) : g_strdup_printf("%u", uid);
}

static char *with_owner(uid_t owner, const char *name) {
    g_autofree char *user = owner == geteuid() ? NULL : user_name(owner);
    return user ? g_strconcat(user, ":", name, NULL) : g_strdup(name);
}

char *session_full_name(const Pb__SessionStatus *status) {
    return with_owner(status->owner, status->name);
}

char *snapshot_source(const Pb__Snapshot *snapshot, const char *session) {
    if (!session)
        return with_owner(snapshot->owner, snapshot->source);
    const char *colon = strchr(session, ':');
    return g_strdup_printf("%.*s%s", colon ? (int)(colon + 1 - session) : 0, session, snapshot->source);
}
