/*
 * The rows that chunks refer to by id (sites, processes, threads, mappings, frames and stacks), and the facts
 * about a capture as a whole. Rows are the messages of proto/capture.proto. Every row is copied in, and its
 * text made valid UTF-8. A pointer to a row lasts until that row is replaced or forgotten. Ids are dense. Row
 * 0 of each table is a stand-in, which also answers for an id that is out of range or whose row was lost.
 */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"
#include "daemon/lib/capture/mask/keys.h"
#include "proto/capture.pb-c.h"

typedef Pb__Site Site;
typedef Pb__Process Process;
typedef Pb__Thread Thread;
typedef Pb__Notice Notice;
typedef Pb__MappedFile MappedFile;
typedef Pb__StackFrame StackFrame;
typedef Pb__CallStack CallStack;
typedef struct Tables Tables;

/* Sets an optional scalar of a protobuf-c message. */
#define PB_SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

Tables *tables_new(void);
void tables_free(Tables *tables);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tables, tables_free)

/* Returns the id of the site with these contents, adding it if it is new. site->id is ignored. */
uint32_t tables_intern_site(Tables *tables, const Site *site);
/* These do the same. The caller need not set the `has_` flags. stacks.h interns a whole stack at once. */
uint32_t tables_intern_mapping(Tables *tables, const MappedFile *mapping);
uint32_t tables_intern_frame(Tables *tables, const StackFrame *frame);
uint32_t tables_intern_stack(Tables *tables, const CallStack *stack);
/* Returns whether a site with these contents is known. One whose text is not valid UTF-8 never is. */
bool tables_has_site(const Tables *tables, const Site *site);
/* Replaces the row with this id and checks nothing, so that a test can make the stacks that only a damaged
 * file would hold. */
void tables_put_stack(Tables *tables, const CallStack *stack);
/* Gives the site with this id another file, line and detail. Its name, category and kind stay. */
void tables_relocate_site(Tables *tables, const Site *site);
/* Adds a site under its id. It relocates a site of the same name that has the id, and replaces any other. */
void tables_put_site(Tables *tables, const Site *site);
/* A row whose id is 0 is added and gets the next id; any other replaces its row. Returns the id. */
uint32_t tables_put_process(Tables *tables, const Process *process);
uint32_t tables_put_thread(Tables *tables, const Thread *thread);
void tables_put_about(Tables *tables, const Pb__About *about);
#define META_STOPPED_EARLY "stopped early" /* its value says why */
void tables_put_meta(Tables *tables, const char *key, const char *value);
void tables_put_counter_base(Tables *tables, const Pb__CounterBase *base);
void tables_add_clock(Tables *tables, const Pb__ClockPairing *pairing);
void tables_add_notice(Tables *tables, const Notice *notice);

/* These keep tables from growing for ever. A forgotten row's id goes to a later row. See also sweep.h. */
void tables_forget_process(Tables *tables, uint32_t id);
void tables_forget_thread(Tables *tables, uint32_t id);
/* Lets later rows have the ids that unpacked tables skip. */
void tables_reuse_missing_ids(Tables *tables);
void tables_forget_outages_before(Tables *tables, int64_t ns);

const Site *tables_site(const Tables *tables, uint32_t id);
const Process *tables_process(const Tables *tables, uint32_t id);
const Thread *tables_thread(const Tables *tables, uint32_t id);
const MappedFile *tables_mapping(const Tables *tables, uint32_t id);
const StackFrame *tables_frame(const Tables *tables, uint32_t id);
const CallStack *tables_stack(const Tables *tables, uint32_t id);
/* Each returns one more than the largest id. */
uint32_t tables_n_sites(const Tables *tables);
uint32_t tables_n_processes(const Tables *tables);
uint32_t tables_n_threads(const Tables *tables);
uint32_t tables_n_mappings(const Tables *tables);
uint32_t tables_n_frames(const Tables *tables);
uint32_t tables_n_stacks(const Tables *tables);
/* Returns the id of the first site that had this site's name. Reports group by it. */
uint32_t tables_name_id(const Tables *tables, uint32_t site);
/* Returns whether the site's name, as an argument's key, marks a credential. */
KeyKind tables_key_kind(const Tables *tables, uint32_t site);

const Pb__About *tables_about(const Tables *tables);
const GPtrArray *tables_meta(const Tables *tables);          /* Pb__Meta */
const GPtrArray *tables_clocks(const Tables *tables);        /* Pb__ClockPairing, oldest first */
const GPtrArray *tables_counter_bases(const Tables *tables); /* Pb__CounterBase */
const GPtrArray *tables_notices(const Tables *tables);       /* Notice */
/* Estimates the memory that the rows take, for quotas. */
size_t tables_size(const Tables *tables);

/* Returns a packed Pb__Tables with every row. */
GBytes *tables_pack(const Tables *tables);
/* Returns one with the rows put since the last call, or NULL if there are none. */
GBytes *tables_pack_changes(Tables *tables);
/* Adds the rows of a packed Pb__Tables that may come from a damaged or hostile file. */
bool tables_unpack(Tables *tables, const void *data, size_t size, GError **error);
