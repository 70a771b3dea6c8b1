#include "daemon/sink/flight/counter_state.h"

#include "daemon/lib/capture/chunk_reader.h"

static guint carry_hash(const void *key) {
    const Carry *carry = key;
    return carry->process * 0x9e3779b1 + carry->site;
}

static gboolean carry_equal(const void *left, const void *right) {
    const Carry *a = left, *b = right;
    return a->process == b->process && a->site == b->site;
}

GHashTable *carries_new(void) {
    return g_hash_table_new_full(carry_hash, carry_equal, g_free, NULL);
}

static Value sum(Value a, Value b) {
    Value result = { VALUE_INT };
    if (a.type == VALUE_INT && b.type == VALUE_INT &&
        !__builtin_add_overflow(a.integer, b.integer, &result.integer))
        return result;
    return (Value){ VALUE_DOUBLE, .real = amount_as_real(&a) + amount_as_real(&b) };
}

static Carry carry_empty(uint32_t process, uint32_t site) {
    return (Carry){ process, site, { VALUE_INT }, { VALUE_INT }, INT64_MIN, INT64_MAX, INT64_MIN };
}

void carry_merge(Carry *into, const Carry *from) {
    if (from->set_ns != INT64_MIN && from->set_ns >= into->set_ns) {
        into->set = from->set;
        into->set_ns = from->set_ns;
        if (into->last_ns <= from->set_ns) {
            into->added = (Value){ VALUE_INT };
            into->first_add_ns = INT64_MAX;
        }
    }
    if (from->first_add_ns != INT64_MAX && from->last_ns >= into->set_ns) {
        into->added = sum(into->added, from->added);
        into->first_add_ns = MIN(into->first_add_ns, from->first_add_ns);
    }
    into->last_ns = MAX(into->last_ns, from->last_ns);
}

void carry_cover(Carry *carry, const Carry *held) {
    if (held->set_ns <= carry->set_ns || held->set_ns >= carry->last_ns)
        return;
    carry->set = held->set;
    carry->set_ns = held->set_ns;
}

void carries_merge(GHashTable *carries, const Carry *carry) {
    Carry *known = g_hash_table_lookup(carries, carry);
    if (known)
        carry_merge(known, carry);
    else
        g_hash_table_add(carries, g_memdup2(carry, sizeof(*carry)));
}

static void add_event(GHashTable *carries, const Tables *tables, uint32_t process, const Event *event) {
    if ((event->kind != EVENT_COUNTER_SET && event->kind != EVENT_COUNTER_ADD) ||
        !value_is_amount(&event->value))
        return;
    Carry carry = carry_empty(process, tables_name_id(tables, event->site));
    bool sets = event->kind == EVENT_COUNTER_SET;
    *(sets ? &carry.set : &carry.added) = event->value;
    *(sets ? &carry.set_ns : &carry.first_add_ns) = carry.last_ns = event->ns;
    carries_merge(carries, &carry);
}

void carries_add_event(GHashTable *carries, const Tables *tables, uint32_t thread, const Event *event) {
    add_event(carries, tables, tables_thread(tables, thread)->process, event);
}

GArray *carries_of_chunk(const Tables *tables, const Chunk *chunk) {
    ChunkReader reader;
    if (!(chunk->info.kinds & COUNTER_KINDS) ||
        !chunk_reader_init(&reader, chunk, tables_n_sites(tables), NULL))
        return NULL;
    g_autoptr(GHashTable) carries = carries_new();
    uint32_t process = tables_thread(tables, chunk->info.thread)->process;
    for (Event event; chunk_reader_skip_scopes(&reader), chunk_reader_next(&reader, &event);)
        add_event(carries, tables, process, &event);

    GArray *list = g_array_sized_new(false, false, sizeof(Carry), g_hash_table_size(carries));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, carries);
    for (void *carry; g_hash_table_iter_next(&iterator, &carry, NULL);)
        g_array_append_vals(list, carry, 1);
    return list;
}

Pb__CounterBase carry_to_base(const Carry *carry) {
    Pb__CounterBase base = PB__COUNTER_BASE__INIT;
    base.process = carry->process;
    base.site = carry->site;
    base.time_ns = carry->last_ns;
    Value value = sum(carry->set, carry->added);
    if (value.type == VALUE_DOUBLE)
        PB_SET(&base, real, value.real);
    else
        PB_SET(&base, integer, value.integer);
    return base;
}
