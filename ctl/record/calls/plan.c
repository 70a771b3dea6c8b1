/*
 * The planner applies the platform's calling convention to each prototype, to find the register or stack slot
 * of every argument, and lists an item for each value to record on entry and on return. Texts and keys are
 * stored once and shared. Everything is appended to one buffer and referred to by offset.
 */
#include "ctl/record/calls/plan.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/value_names.h"
#include "ipc/call_plan.h"

#define MAX_PARAMETERS 64

typedef struct CallPlanner {
    const PlanRequest *request;
    GByteArray *bytes;
    GArray *keys;
    GHashTable *texts;      /* to their offsets */
    GHashTable *first_keys; /* from a description of a key to a PlanList */
} CallPlanner;

/* The function that is being planned. */
typedef struct FunctionPlanner {
    CallPlanner *planner;
    const Prototype *prototype;
    PlanFunction function;
    PlanWord places[MAX_PARAMETERS];
    unsigned n_placed;
    GArray *on_entry, *on_return;
} FunctionPlanner;

static uint32_t add_bytes(CallPlanner *planner, const void *data, size_t size, size_t alignment) {
    while (planner->bytes->len % alignment)
        g_byte_array_append(planner->bytes, (const uint8_t *)"", 1);
    uint32_t offset = planner->bytes->len;
    g_byte_array_append(planner->bytes, data, size);
    return offset;
}

static PlanList add_list(CallPlanner *planner, GArray *array) {
    size_t size = (size_t)array->len * g_array_get_element_size(array);
    return (PlanList){ add_bytes(planner, array->data, size, sizeof(int64_t)), array->len };
}

static uint32_t add_text(CallPlanner *planner, const char *text) {
    uint32_t offset = GPOINTER_TO_UINT(g_hash_table_lookup(planner->texts, text));
    if (!offset) {
        offset = add_bytes(planner, text, strlen(text) + 1, 1);
        g_hash_table_insert(planner->texts, g_strdup(text), GUINT_TO_POINTER(offset));
    }
    return offset;
}

static PlanList add_keys(CallPlanner *planner, const char *name, const Enumeration *enumeration,
                         bool on_return) {
    g_autofree char *description = g_strdup_printf("%d %p %s", on_return, (const void *)enumeration, name);
    const PlanList *known = g_hash_table_lookup(planner->first_keys, description);
    if (known)
        return *known;

    PlanList list = { planner->keys->len };
    g_autoptr(GArray) pages = name_pages_new(enumeration);
    for (; list.length < pages->len; list.length++) {
        const NamePage *page = &g_array_index(pages, NamePage, list.length);
        PlanKey key = { page->lowest, add_text(planner, name), add_text(planner, page->detail), on_return };
        g_array_append_val(planner->keys, key);
    }
    g_hash_table_insert(planner->first_keys, g_steal_pointer(&description), g_memdup2(&list, sizeof(list)));
    return list;
}

static void add_item(FunctionPlanner *draft, GArray *items, const char *name, const Type *type,
                     PlanItem item) {
    PlanList keys =
        add_keys(draft->planner, name, type ? type->enumeration : NULL, items == draft->on_return);
    item.first_key = keys.offset;
    item.n_keys = keys.length;
    item.max_size = item.form == FORM_STRING ? limits.call_string_bytes : limits.call_buffer_bytes;
    g_array_append_val(items, item);
}

static bool is_scalar(const Type *type) {
    return type->size > 0;
}

static bool points_to(const Type *type, TypeKind kind) {
    return type->kind == TYPE_POINTER && type->target && type->target->kind == kind;
}

static PlanForm form_of(const Type *type, bool as_string) {
    if (points_to(type, TYPE_FUNCTION))
        return FORM_FUNCTION;
    if (type->kind == TYPE_POINTER)
        return as_string && points_to(type, TYPE_CHAR) ? FORM_STRING : FORM_POINTER;
    if (type->kind == TYPE_REAL)
        return FORM_REAL;
    return type->kind == TYPE_BOOL ? FORM_BOOL : FORM_INTEGER;
}

static PlanWord word_of(const Type *type, unsigned place) {
    return (PlanWord){ place, type->size, type->is_signed };
}

static PlanWord result_word(const Type *type) {
    return word_of(type, type->kind == TYPE_REAL ? PLACE_VECTOR_RESULT : PLACE_RESULT);
}

static const Parameter *parameter_at(const FunctionPlanner *draft, unsigned position) {
    return &g_array_index(draft->prototype->parameters, Parameter, position);
}

/* Where a struct goes depends on its members, so the places are known only up to the first. */
static void place_parameters(FunctionPlanner *draft) {
    unsigned n_integers = 0, n_vectors = 0, n_stacked = 0;
    /* A struct result may come with a hidden first argument. */
    if (draft->prototype->result.kind == TYPE_OPAQUE)
        return;
    for (; draft->n_placed < MIN(draft->prototype->parameters->len, MAX_PARAMETERS); draft->n_placed++) {
        const Type *type = &parameter_at(draft, draft->n_placed)->type;
        if (!is_scalar(type))
            return;
        unsigned place;
        if (type->kind == TYPE_REAL && n_vectors < N_VECTOR_PLACES)
            place = PLACE_VECTOR + n_vectors++;
        else if (type->kind != TYPE_REAL && n_integers < N_INTEGER_PLACES)
            place = PLACE_INTEGER + n_integers++;
        else
            place = PLACE_STACK + n_stacked++;
        draft->places[draft->n_placed] = word_of(type, place);
    }
}

/* Asks the tracer to keep the word until the function returns, and changes its place to that of the copy. */
static bool keep(FunctionPlanner *draft, PlanWord *word) {
    PlanFunction *function = &draft->function;
    unsigned i = 0;
    while (i < function->n_kept && function->kept[i] != word->place)
        i++;
    if (i == CALL_MAX_KEPT_WORDS)
        return false;
    function->kept[i] = word->place;
    function->n_kept = MAX(function->n_kept, i + 1);
    word->place = PLACE_KEPT + i;
    return true;
}

/*
 * Finds the word that holds the count, if there is one. Returns false if it is not available at that moment.
 */
static bool find_count(FunctionPlanner *draft, const char *count, bool on_return, PlanWord *ret) {
    if (!count || g_ascii_isdigit(count[0]))
        return true;
    if (g_str_equal(count, "return")) {
        *ret = result_word(&draft->prototype->result);
        return on_return && ret->size > 0;
    }
    for (unsigned i = 0; i < draft->n_placed; i++)
        if (g_strcmp0(parameter_at(draft, i)->name, count) == 0) {
            *ret = draft->places[i];
            return !on_return || keep(draft, ret);
        }
    return false;
}

static void add_elements(FunctionPlanner *draft, GArray *items, const char *name, const Parameter *parameter,
                         PlanItem item) {
    const char *count = parameter->annotations.count;
    uint64_t length = g_ascii_isdigit(count[0]) ? g_ascii_strtoull(count, NULL, 0) : UINT64_MAX;
    for (; item.index < length && item.index <= limits.call_elements; item.index++) {
        item.form = item.index < limits.call_elements ? item.form : FORM_MORE;
        g_autofree char *key = item.form == FORM_MORE ? g_strconcat(name, CALL_INDEX_MORE, NULL)
                                                      : g_strdup_printf("%s[%u]", name, item.index);
        add_item(draft, items, key, parameter->type.target, item);
    }
}

static bool points_to_text(const Parameter *parameter) {
    const Type *target = parameter->type.target;
    const Annotations *annotations = &parameter->annotations;
    if (target->kind == TYPE_CHAR && !annotations->count)
        return target->is_const || annotations->in || annotations->out;
    return annotations->count && !g_ascii_isdigit(annotations->count[0]) &&
           (target->kind == TYPE_VOID || target->size == 1);
}

static void add_text_item(FunctionPlanner *draft, GArray *items, const char *key, const Parameter *parameter,
                          PlanItem item) {
    item.form = points_to(&parameter->type, TYPE_CHAR) ? FORM_STRING : FORM_BUFFER;
    add_item(draft, items, key, NULL, item);
}

static void add_pointee(FunctionPlanner *draft, GArray *items, const char *name, const char *suffix,
                        unsigned position) {
    const Parameter *parameter = parameter_at(draft, position);
    const Type *target = parameter->type.target;
    bool on_return = items == draft->on_return;
    PlanItem item = { draft->places[position], .condition = on_return ? WHEN_SUCCEEDED : WHEN_ALWAYS };
    if (!find_count(draft, parameter->annotations.count, on_return, &item.count) ||
        (on_return && !keep(draft, &item.word)))
        return;

    g_autofree char *key = g_strconcat("*", name, suffix, NULL);
    if (points_to_text(parameter))
        return add_text_item(draft, items, key, parameter, item);
    item.word = word_of(target, item.word.place);
    item.form = form_of(target, true);
    item.indirect = true;
    if (parameter->annotations.count)
        add_elements(draft, items, name, parameter, item);
    else
        add_item(draft, items, key, target, item);
}

static char *key_of(const Parameter *parameter, unsigned position) {
    static const char *const taken[] = { CALL_KEY_RESULT, CALL_KEY_ERRNO, CALL_KEY_CALLER, NULL };
    if (!parameter->name)
        return g_strdup_printf("arg%u", position + 1);
    return g_strconcat(parameter->name, g_strv_contains(taken, parameter->name) ? "_" : "", NULL);
}

static void add_parameter(FunctionPlanner *draft, unsigned position) {
    const Parameter *parameter = parameter_at(draft, position);
    const Type *type = &parameter->type, *target = type->target;
    const Annotations *annotations = &parameter->annotations;
    g_autofree char *name = key_of(parameter, position);
    bool is_text = target && !annotations->opaque && points_to_text(parameter);
    bool is_out = target && (annotations->out || !(annotations->in || target->is_const));

    PlanItem item = { draft->places[position], .form = form_of(type, false) };
    if (is_text && !is_out && find_count(draft, annotations->count, false, &item.count))
        return add_text_item(draft, draft->on_entry, name, parameter, item);
    add_item(draft, draft->on_entry, name, type, item);
    if (!target || annotations->opaque || !(is_text || target->size > 1 || target->kind == TYPE_BOOL))
        return;

    if (is_out && !is_text && !annotations->count && draft->planner->request->entry_values)
        add_pointee(draft, draft->on_entry, name, CALL_SUFFIX_ON_ENTRY, position);
    add_pointee(draft, is_out ? draft->on_return : draft->on_entry, name, "", position);
    if (annotations->supply && !is_text && !annotations->count)
        draft->function.supplied = draft->places[position];
}

static void add_result(FunctionPlanner *draft) {
    const Type *type = &draft->prototype->result;
    const Annotations *annotations = &draft->prototype->annotations;
    if (!is_scalar(type))
        return;
    add_item(draft, draft->on_return, CALL_KEY_RESULT, type,
             (PlanItem){ result_word(type), .form = form_of(type, !annotations->opaque) });
    if (!annotations->sets_errno || type->kind == TYPE_REAL)
        return;

    const Type *errno_type = g_hash_table_lookup(draft->planner->request->prototypes->typedefs, "errno_t");
    draft->function.result = (PlanWord){ PLACE_RESULT, type->size, .is_signed = true };
    draft->function.null_fails = type->kind == TYPE_POINTER;
    add_item(
        draft, draft->on_return, CALL_KEY_ERRNO, errno_type,
        (PlanItem){ { PLACE_ERRNO, sizeof(int), true }, .form = FORM_INTEGER, .condition = WHEN_FAILED });
}

static PlanFunction plan_function(CallPlanner *planner, const Prototype *prototype) {
    g_autoptr(GArray) on_entry = g_array_new(false, false, sizeof(PlanItem));
    g_autoptr(GArray) on_return = g_array_new(false, false, sizeof(PlanItem));
    FunctionPlanner draft = { planner, prototype, .on_entry = on_entry, .on_return = on_return };
    if (!planner->request->no_arguments)
        place_parameters(&draft);
    for (unsigned i = 0; i < draft.n_placed; i++)
        add_parameter(&draft, i);
    add_result(&draft);

    bool has_more = prototype->is_variadic || draft.n_placed < prototype->parameters->len;
    g_autofree char *detail = g_strconcat(has_more ? CALL_DETAIL_SOME : CALL_DETAIL_ALL,
                                          prototype->result.kind == TYPE_VOID ? CALL_DETAIL_VOID : "", NULL);
    draft.function.detail = add_text(planner, detail);
    draft.function.on_entry = add_list(planner, on_entry);
    draft.function.on_return = add_list(planner, on_return);
    return draft.function;
}

static bool check_counts(const char *name, const Prototype *prototype, GError **error) {
    const Parameter *parameters = (const Parameter *)prototype->parameters->data;
    guint n = MIN(prototype->parameters->len, MAX_PARAMETERS);
    for (guint i = 0; i < n; i++) {
        const char *count = parameters[i].annotations.count;
        bool found = !count || g_ascii_isdigit(count[0]) || g_str_equal(count, "return");
        for (guint j = 0; j < n && !found; j++)
            found = g_strcmp0(parameters[j].name, count) == 0 && parameters[j].type.kind == TYPE_INTEGER;
        if (!found)
            return fail(error, "the prototype of %s has count(%s), but no integer parameter of that name",
                        name, count);
    }
    return true;
}

static int compare_names(const void *first, const void *second, void *bytes) {
    const PlanFunction *a = first, *b = second;
    return strcmp((char *)bytes + a->name, (char *)bytes + b->name);
}

static void add_key(void *key, G_GNUC_UNUSED void *value, void *set) {
    g_hash_table_add(set, key);
}

static bool add_functions(CallPlanner *planner, PlanList *ret, GError **error) {
    const PlanRequest *request = planner->request;
    g_autoptr(GArray) functions = g_array_new(false, false, sizeof(PlanFunction));
    g_autoptr(GHashTable) excluded = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; request->excluded && i < request->excluded->len; i++)
        g_hash_table_add(excluded, request->excluded->pdata[i]);
    g_hash_table_foreach(excluded, add_key, names);
    g_hash_table_foreach(request->prototypes->functions, add_key, names);
    g_hash_table_foreach(request->prototypes->labels, add_key, names);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);) {
        const Prototype *prototype = g_hash_table_lookup(request->prototypes->functions, name);
        const char *label = g_hash_table_lookup(request->prototypes->labels, name);
        if (prototype && !check_counts(name, prototype, error))
            return false;
        PlanFunction function = prototype ? plan_function(planner, prototype) : (PlanFunction){ 0 };
        function.name = add_text(planner, name);
        function.label = label ? add_text(planner, label) : 0;
        function.excluded =
            g_hash_table_contains(excluded, name) || (label && g_hash_table_contains(excluded, label));
        g_array_append_val(functions, function);
    }
    g_array_sort_with_data(functions, compare_names, planner->bytes->data);
    *ret = add_list(planner, functions);
    return true;
}

GBytes *plan_write(const PlanRequest *request, GError **error) {
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(PlanKey));
    g_autoptr(GArray) libraries = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GHashTable) texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) first_keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    CallPlanner planner = { request, bytes, keys, texts, first_keys };

    PlanHeader header = { CALL_PLAN_MAGIC, .n_frames = request->n_frames };
    add_bytes(&planner, &header, sizeof(header), 1);
    for (guint i = 0; i < request->libraries->len; i++)
        g_array_append_vals(libraries, &(uint32_t){ add_text(&planner, request->libraries->pdata[i]) }, 1);
    header.libraries = add_list(&planner, libraries);
    if (!add_functions(&planner, &header.functions, error))
        return NULL;
    header.keys = add_list(&planner, keys);
    header.size = bytes->len;
    memcpy(bytes->data, &header, sizeof(header));
    return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
}
