#include "daemon/lib/spans/counters.h"

/* These are values of ProcessCounter.n_gaps that no process reaches. */
#define UNTOUCHED UINT64_MAX
#define LEVEL_UNKNOWN (UINT64_MAX - 1)

typedef struct ProcessGaps {
    uint64_t count;
    int64_t end_ns;
} ProcessGaps;

struct ProcessCounter {
    NameKey key;
    uint32_t site;
    const ProcessGaps *gaps;
    Value level, change;
    uint64_t n_gaps; /* The level is known for as long as this equals the count of the process's gaps. */
    int64_t base_ns; /* The counter's base already includes the sets before this time. */
};

void counters_init(Counters *counters, const Tables *tables, SpanSink *sink) {
    *counters = (Counters){ tables, sink, g_hash_table_new_full(name_key_hash, name_key_equal, g_free, NULL),
                            g_hash_table_new_full(NULL, NULL, NULL, g_free) };
}

void counters_clear(Counters *counters) {
    g_hash_table_unref(counters->all);
    g_hash_table_unref(counters->gaps);
}

size_t counters_size(const Counters *counters) {
    return g_hash_table_size(counters->all) * sizeof(ProcessCounter);
}

static ProcessGaps *gaps_of(Counters *counters, uint32_t process) {
    ProcessGaps *gaps = g_hash_table_lookup(counters->gaps, GUINT_TO_POINTER(process));
    if (!gaps) {
        gaps = g_memdup2(&(ProcessGaps){ 0, INT64_MIN }, sizeof(*gaps));
        g_hash_table_insert(counters->gaps, GUINT_TO_POINTER(process), gaps);
    }
    return gaps;
}

static void restart(ProcessCounter *counter) {
    counter->level = counter->change = (Value){ VALUE_INT };
    counter->n_gaps = UNTOUCHED;
    counter->base_ns = INT64_MIN;
}

ProcessCounter *counters_find(Counters *counters, uint32_t process, uint32_t site) {
    NameKey key = name_key(counters->tables, process, site, 0);
    ProcessCounter **counter = &counters->recent[key.name % N_RECENT_COUNTERS];
    if (*counter && (*counter)->key.name == key.name && (*counter)->key.owner == key.owner)
        return *counter;

    *counter = g_hash_table_lookup(counters->all, &key);
    if (!*counter) {
        *counter = g_new(ProcessCounter, 1);
        **counter =
            (ProcessCounter){ key, tables_site(counters->tables, site)->id, gaps_of(counters, key.owner) };
        restart(*counter);
        g_hash_table_add(counters->all, *counter);
    }
    return *counter;
}

ProcessCounter *counters_start(Counters *counters, const Pb__CounterBase *base) {
    ProcessCounter *counter = counters_find(counters, base->process, base->site);
    counter->level = base->has_real ? (Value){ VALUE_DOUBLE, .real = base->real }
                                    : (Value){ VALUE_INT, .integer = base->integer };
    counter->change = base->is_change ? counter->level : (Value){ VALUE_INT };
    counter->n_gaps = base->is_change ? LEVEL_UNKNOWN : counter->gaps->count;
    counter->base_ns = time_clamp(base->time_ns);
    return counter;
}

/* A sum stays an exact integer until it overflows or meets a double. */
static inline void add_amount(Value *sum, const Value *amount) {
    int64_t integer;
    if (sum->type == VALUE_INT && amount->type == VALUE_INT &&
        !__builtin_add_overflow(sum->integer, amount->integer, &integer))
        sum->integer = integer;
    else
        *sum = (Value){ VALUE_DOUBLE, .real = amount_as_real(sum) + amount_as_real(amount) };
}

void counters_apply(Counters *counters, const Held *held) {
    ProcessCounter *counter = held->counter;
    Value amount = { held->is_real ? VALUE_DOUBLE : VALUE_INT, .natural = held->id };
    bool adds = held->kind == EVENT_COUNTER_ADD, is_in_base = held->ns < counter->base_ns;
    if (counter->n_gaps == UNTOUCHED)
        counter->n_gaps =
            tables_process(counters->tables, counter->key.owner)->joined_late ? LEVEL_UNKNOWN : 0;

    if (adds) {
        add_amount(&counter->level, &amount);
        add_amount(&counter->change, &amount);
    } else if (!is_in_base) {
        /* A set inside another thread's gap is true now, but a lost add may follow it. */
        counter->level = amount;
        counter->n_gaps = held->ns < counter->gaps->end_ns ? LEVEL_UNKNOWN : counter->gaps->count;
    }
    if (is_in_base)
        return;

    bool is_change = adds && counter->n_gaps != counter->gaps->count;
    CounterSample sample = { counter->key.owner, counter->site,
                             held->ns,           is_change ? counter->change : counter->level,
                             held->thread,       adds && held->thread,
                             is_change,          amount };
    counters->sink->counter(counters->sink, &sample);
}

void counters_note_gap(Counters *counters, uint32_t process, int64_t end_ns) {
    ProcessGaps *gaps = gaps_of(counters, process);
    gaps->count++;
    gaps->end_ns = MAX(gaps->end_ns, end_ns);
}

/* The counters start again in place, since held events may point to them. */
void counters_forget_process(Counters *counters, uint32_t process) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, counters->all);
    for (ProcessCounter *counter; g_hash_table_iter_next(&iterator, (void **)&counter, NULL);)
        if (counter->key.owner == process)
            restart(counter);
    *gaps_of(counters, process) = (ProcessGaps){ 0, INT64_MIN };
}

/* A builder that goes on afterwards has forgotten the levels, which for later adds is as bad as a gap. */
void counters_finish(Counters *counters) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, counters->all);
    for (ProcessCounter *counter; g_hash_table_iter_next(&iterator, (void **)&counter, NULL);)
        counters_note_gap(counters, counter->key.owner, INT64_MIN);
    g_hash_table_remove_all(counters->all);
    memset(counters->recent, 0, sizeof(counters->recent));
}
