#include "daemon/lib/sql/cells.h"

#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/json/json_text.h"
#include "daemon/lib/sql/args_json.h"
#include "daemon/lib/sql/fields.h"

#define REASON_NAME(reason, name) [WAIT_##reason] = (name),
static const char *const reason_names[] = { FOR_EACH_WAIT_REASON(REASON_NAME) };
G_STATIC_ASSERT(G_N_ELEMENTS(reason_names) == N_WAIT_REASONS);

/* These two return true, so that a caller can give a cell in one statement. */
static bool give_text(Value *ret, const char *text) {
    *ret = (Value){ VALUE_STRING, strlen(text ?: ""), .bytes = text ?: "" };
    return true;
}

static bool give_integer(Value *ret, int64_t integer) {
    *ret = (Value){ VALUE_INT, .integer = integer };
    return true;
}

/* Appends an element to a JSON array or object whose opening bracket is the first byte of `text`. */
static void append_element(GString *text, char separator, const char *element) {
    if (text->len > 1)
        g_string_append_c(text, separator);
    json_append_string(text, element, strlen(element));
}

static const char *meta_text(SqlContext *context) {
    const GPtrArray *rows = tables_meta(context->tables);
    GString *text = g_string_assign(context->text, "{");
    for (guint i = 0; i < rows->len; i++) {
        append_element(text, ',', ((const Pb__Meta *)rows->pdata[i])->key);
        append_element(text, ':', ((const Pb__Meta *)rows->pdata[i])->value);
    }
    return g_string_append_c(text, '}')->str;
}

static const char *command_text(SqlContext *context, const Process *process) {
    GString *text = g_string_assign(context->text, "[");
    for (size_t i = 0; i < process->n_command; i++)
        append_element(text, ',', process->command[i]);
    return g_string_append_c(text, ']')->str;
}

static const char *stack_text(SqlContext *context, const uint32_t *sites, uint32_t n_sites) {
    GString *text = g_string_assign(context->text, "[");
    for (uint32_t i = 0; i < n_sites; i++)
        append_element(text, ',', tables_site(context->tables, sites[i])->name);
    return g_string_append_c(text, ']')->str;
}

/* Any value reads as it does in JSON, but without quotes or escapes. */
static const char *value_text(SqlContext *context, const Value *value) {
    GString *text = g_string_truncate(context->text, 0);
    if (value->type == VALUE_STRING || value->type == VALUE_JSON) {
        g_autofree char *valid = g_utf8_make_valid(value->size > 0 ? value->bytes : "", value->size);
        return g_string_append(text, valid)->str;
    }
    json_append_value(text, value);
    return *text->str == '"' ? g_string_truncate(text, text->len - 1)->str + 1 : text->str;
}

static bool process_cell(SqlContext *context, SqlField field, const Process *process, Value *ret) {
    const Pb__About *about = tables_about(context->tables);
    /* A merged capture knows the boot of its first source alone. */
    bool is_other_host = *process->host && g_strcmp0(process->host, about->host) != 0;
    switch (field) {
    case FIELD_CAPTURE_ID:
        return give_integer(ret, context->capture_id);
    case FIELD_HOST:
        return give_text(ret, is_other_host ? process->host : about->host);
    case FIELD_BOOT_ID:
        return give_text(ret, is_other_host ? "" : about->boot_id);
    case FIELD_META:
        return give_text(ret, meta_text(context));
    case FIELD_UNIT:
        return give_text(ret, *process->user_unit ? process->user_unit : process->unit);
    case FIELD_PID:
        return give_integer(ret, process->pid);
    case FIELD_COMMAND:
        return give_text(ret, command_text(context, process));
    default:
        return give_text(ret, process->name);
    }
}

static bool keyed_cell(SqlContext *context, SqlField field, uint32_t key, Value *ret) {
    const Tables *tables = context->tables;
    switch (field) {
    case FIELD_TID:
        return give_integer(ret, tables_thread(tables, key)->tid);
    case FIELD_THREAD:
        return give_text(ret, tables_thread(tables, key)->name);
    case FIELD_NAME:
    case FIELD_KEY:
        return give_text(ret, tables_site(tables, key)->name);
    case FIELD_CATEGORY:
        return give_text(ret, tables_site(tables, key)->category);
    case FIELD_FILE:
        return give_text(ret, tables_site(tables, key)->file);
    case FIELD_LINE:
        return give_integer(ret, tables_site(tables, key)->line);
    case FIELD_DEPTH:
        return give_integer(ret, key);
    case FIELD_REASON:
        return give_text(ret, reason_names[key]);
    default:
        return process_cell(context, field, tables_process(tables, key), ret);
    }
}

static bool value_cell(SqlContext *context, SqlField field, const Value *value, Value *ret) {
    bool is_large = value->type == VALUE_UINT && value->natural > INT64_MAX;
    if (field == FIELD_TEXT)
        return give_text(ret, value_text(context, value));
    if (field == FIELD_INTEGER)
        return value->type <= VALUE_UINT && !is_large && give_integer(ret, value->integer);
    *ret = (Value){ VALUE_DOUBLE, .real = is_large ? (double)value->natural : amount_as_real(value) };
    return value->type == VALUE_UINT || value_is_amount(value);
}

static bool wait_cell(SqlContext *context, SqlField field, const ThreadWait *wait, Value *ret) {
    if (field == FIELD_SYSTEM_CALL)
        return wait->system_call && give_text(ret, tables_site(context->tables, wait->system_call)->name);
    if (field == FIELD_HOLDER)
        return wait->holder_tid && give_integer(ret, wait->holder_tid);
    if (field == FIELD_OBJECT)
        return (wait->object.type >= VALUE_STRING ? wait->object.size : wait->object.natural) != 0 &&
               give_text(ret, value_text(context, &wait->object));
    Backtrace sites;
    stack_sites(context->tables, wait->stack, &sites);
    return sites.depth > 0 && give_text(ret, stack_text(context, sites.ids, sites.depth));
}

static bool span_cell(SqlContext *context, SqlField field, const Span *span, Value *ret) {
    switch (field) {
    case FIELD_ARGS:
        args_append_json(g_string_truncate(context->text, 0), context->tables, span->args, span->n_args);
        return give_text(ret, context->text->str);
    case FIELD_TRACE_ID:
        append_hex(g_string_truncate(context->text, 0), (const char *)span->trace->trace_id, TRACE_ID_SIZE);
        return give_text(ret, context->text->str);
    case FIELD_ERROR:
        return give_text(ret, value_text(context, span->failure));
    case FIELD_TRACK:
        return give_text(ret, tables_site(context->tables, span->track->site)->name);
    case FIELD_TASK_ID:
        return span->track->kind == SPAN_TRACK_TASK && give_integer(ret, (int64_t)span->track->id);
    case FIELD_SUSPENDED:
        return give_integer(ret, span->suspended_ns);
    case FIELD_READY:
        return give_integer(ret, span->ready_ns);
    case FIELD_RUNNING:
        return give_integer(ret, span_running_time(span));
    case FIELD_PREEMPTED:
        return give_integer(ret, span->off_cpu.preempted_ns);
    case FIELD_BLOCKED:
        return give_integer(ret, span->off_cpu.blocked_ns);
    default:
        return give_integer(ret, span->waits ? span->waits->total_ns[field - FIELD_WAITED] : 0);
    }
}

static bool detail_cell(SqlContext *context, SqlField field, const void *subject, Value *ret) {
    if (field >= FIELD_ARGS)
        return span_cell(context, field, subject, ret);
    if (field == FIELD_SAMPLE_STACK) {
        const StackSample *sample = subject;
        return give_text(ret, stack_text(context, sample->sites, sample->n_frames));
    }
    if (field >= FIELD_SYSTEM_CALL)
        return wait_cell(context, field, subject, ret);
    return value_cell(context, field, subject, ret);
}

bool sql_cell(SqlContext *context, const SqlColumn *column, const SqlRow *row, const void *subject,
              Value *ret) {
    switch (column->source) {
    case SQL_FROM_KEY:
        return keyed_cell(context, column->field, row->keys[column->index], ret);
    case SQL_FROM_NUMBER:
        return row->numbers[column->index] != SQL_NULL_NUMBER &&
               give_integer(ret, row->numbers[column->index]);
    case SQL_FROM_FLAGS:
        *ret = (Value){ VALUE_BOOL, .natural = (row->flags & column->index) != 0 };
        return true;
    default:
        return row->details & column->index && detail_cell(context, column->field, subject, ret);
    }
}
