/* A member is one process in one session: its row there, its sites' ids there, and its threads' taps. */
#pragma once

#include "daemon/client/client.h"

#define SITE_UNSEEN 0
#define SITE_FILTERED UINT32_MAX

struct Member {
    Session *session;
    Client *client;
    uint32_t process;
    unsigned slot; /* of its positions in the client's rings */
    GArray *sites; /* the session's id (uint32_t) by the client's, or one of the two above */
    GQueue taps;
    Tap *ringless_tap;
    int64_t records_from_ns; /* INT64_MAX while it is paused */
    bool awaits_resume;      /* the program's traced_resume() ends the pause */
    bool saw_everything;     /* no span of the process can have begun unseen */
    uint64_t n_events, n_lost;
};

/* NULL if the process is in as many sessions as it can be. The caller publishes the client afterwards. */
Member *member_new(Session *session, Client *client, bool is_new_client);
void member_free(Member *member);

static inline bool member_is_recording(const Member *member, int64_t ns) {
    return ns >= member->records_from_ns;
}

uint32_t member_hold(const Member *member);
void member_set_paused(Member *member, bool paused);
void member_check_resume(Member *member);

/* Turns a client's site into the session's. Returns false if the session filters it out. */
bool member_map_site(Member *member, uint32_t *site);
/* Works out a site's id in every session, and switches it off in the client if none wants it. */
void members_judge_site(Client *client, uint32_t id);

/* Roughly the memory that it and its taps take. */
size_t member_size(const Member *member);
void member_note_process(Member *member);
void member_take_ringless_loss(Member *member, uint64_t n_lost);
/* Hands its threads' open chunks to the session. */
void member_flush(Member *member);
