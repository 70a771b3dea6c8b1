/*
 * Delivers OTLP requests one at a time, by the specification's rules for retries and partial success.
 *
 * Every span ends in one of three counts. It is accepted; or rejected, which is the receiver's last word on
 * it; or not delivered, in which case a later push may succeed. After the first request that cannot be
 * delivered, the sender only counts, so a receiver that is down costs no more memory and little more time.
 */
#pragma once

#include "ctl/remote/otlp/settings.h"
#include "daemon/lib/otlp/batch.h"

typedef struct OtlpCounts {
    uint64_t n_accepted, n_rejected, n_undelivered;
} OtlpCounts;

typedef struct OtlpSender {
    OtlpTarget target; /* for otlp_encode() */
    OtlpCounts counts;
    char *rejection; /* the receiver's reason for the last rejection, or NULL */
    char *failure;   /* why delivery has stopped, or NULL */
    bool is_interrupted;

    const OtlpSettings *settings;
    const HttpClient *client;
    HttpConnection *connection;
    int64_t retry_for_ns;
    int signal_fd;
} OtlpSender;

/* A request is retried for up to `retry_for_ns`, or until `signal_fd` is readable. */
OtlpSender *otlp_sender_new(const OtlpSettings *settings, int64_t retry_for_ns, int signal_fd,
                            GError **error);
void otlp_sender_free(OtlpSender *sender);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OtlpSender, otlp_sender_free)

/* Returns a phrase such as "1,200 spans: 1,100 accepted, 100 rejected (too old)". */
char *otlp_sender_describe(const OtlpSender *sender);
