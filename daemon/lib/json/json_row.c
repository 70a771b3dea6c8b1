/* Turns rows of the tables to and from JSON. It follows protobuf-c's descriptors, so a new field needs no
 * code. */
#include "daemon/lib/json/json_text.h"

#include <inttypes.h>
#include <yajl/yajl_tree.h>

/* Such ids mean nothing outside their capture. */
static bool is_row_id(const ProtobufCFieldDescriptor *field) {
    const char *const names[] = { "id", "process", "thread", "site", NULL };
    return g_strv_contains(names, field->name);
}

static bool is_present(const ProtobufCMessage *row, const ProtobufCFieldDescriptor *field) {
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return G_STRUCT_MEMBER(size_t, row, field->quantifier_offset) > 0;
    if (field->label == PROTOBUF_C_LABEL_REQUIRED)
        return true;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return G_STRUCT_MEMBER(const void *, row, field->offset);
    if (field->type != PROTOBUF_C_TYPE_STRING)
        return G_STRUCT_MEMBER(protobuf_c_boolean, row, field->quantifier_offset);
    const char *text = G_STRUCT_MEMBER(const char *, row, field->offset);
    return text && *text;
}

static void append_member(GString *text, const ProtobufCFieldDescriptor *field, const void *member) {
    if (field->type == PROTOBUF_C_TYPE_STRING)
        json_append_string(text, *(char *const *)member, strlen(*(char *const *)member));
    else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        json_append_row(text, *(const ProtobufCMessage *const *)member);
    else if (field->type == PROTOBUF_C_TYPE_DOUBLE)
        json_append_value(text, &(Value){ VALUE_DOUBLE, .real = *(const double *)member });
    else if (field->type == PROTOBUF_C_TYPE_INT64)
        g_string_append_printf(text, "\"%" PRId64 "\"", *(const int64_t *)member);
    else if (field->type == PROTOBUF_C_TYPE_UINT64)
        g_string_append_printf(text, "\"%" PRIu64 "\"", *(const uint64_t *)member);
    else if (field->type == PROTOBUF_C_TYPE_UINT32)
        g_string_append_printf(text, "%" PRIu32, *(const uint32_t *)member);
    else
        g_string_append_printf(text, "%" PRId32, *(const int32_t *)member);
}

/* The only lists in rows are of strings. */
static void append_list(GString *text, const ProtobufCMessage *row, const ProtobufCFieldDescriptor *field) {
    for (size_t i = 0; i < G_STRUCT_MEMBER(size_t, row, field->quantifier_offset); i++) {
        g_string_append_c(text, i ? ',' : '[');
        append_member(text, field, &G_STRUCT_MEMBER(char **, row, field->offset)[i]);
    }
    g_string_append_c(text, ']');
}

void json_append_row(GString *text, const ProtobufCMessage *row) {
    const char *separator = "";
    g_string_append_c(text, '{');
    for (unsigned i = 0; i < row->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &row->descriptor->fields[i];
        if (is_row_id(field) || !is_present(row, field))
            continue;
        g_string_append_printf(text, "%s\"%s\":", separator, field->name);
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            append_list(text, row, field);
        else
            append_member(text, field, G_STRUCT_MEMBER_P(row, field->offset));
        separator = ",";
    }
    g_string_append_c(text, '}');
}

static const char *scalar_text(yajl_val value) {
    if (YAJL_IS_STRING(value))
        return value->u.string;
    return YAJL_IS_NUMBER(value) ? value->u.number.r : NULL;
}

static void parse_list(ProtobufCMessage *row, const ProtobufCFieldDescriptor *field, yajl_val value) {
    if (!YAJL_IS_ARRAY(value) || value->u.array.len == 0)
        return;
    char **list = g_new(char *, value->u.array.len);
    for (size_t i = 0; i < value->u.array.len; i++)
        list[i] = g_strdup(scalar_text(value->u.array.values[i]) ?: "");
    G_STRUCT_MEMBER(char **, row, field->offset) = list;
    G_STRUCT_MEMBER(size_t, row, field->quantifier_offset) = value->u.array.len;
}

static void parse_member(ProtobufCMessage *row, const ProtobufCFieldDescriptor *field, const char *text) {
    void *member = G_STRUCT_MEMBER_P(row, field->offset);
    uint64_t number = g_ascii_strtoull(text, NULL, 10);
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        *(char **)member = g_strdup(text);
        return;
    }
    if (field->type == PROTOBUF_C_TYPE_ENUM &&
        !protobuf_c_enum_descriptor_get_value(field->descriptor, (int)number))
        return;

    if (field->type == PROTOBUF_C_TYPE_DOUBLE)
        *(double *)member = g_ascii_strtod(text, NULL);
    else if (field->type == PROTOBUF_C_TYPE_INT64 || field->type == PROTOBUF_C_TYPE_UINT64)
        *(uint64_t *)member = number;
    else
        *(uint32_t *)member = number;
    if (field->label == PROTOBUF_C_LABEL_OPTIONAL)
        G_STRUCT_MEMBER(protobuf_c_boolean, row, field->quantifier_offset) = true;
}

static void *parse_object(const ProtobufCMessageDescriptor *type, yajl_val object) {
    ProtobufCMessage *row = g_malloc(type->sizeof_message);
    protobuf_c_message_init(type, row);

    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        yajl_val value = is_row_id(field)
                             ? NULL
                             : yajl_tree_get(object, (const char *[]){ field->name, NULL }, yajl_t_any);
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            parse_list(row, field, value);
        else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            G_STRUCT_MEMBER(void *, row, field->offset) =
                YAJL_IS_OBJECT(value) ? parse_object(field->descriptor, value) : NULL;
        else if (scalar_text(value))
            parse_member(row, field, scalar_text(value));
        else if (field->label == PROTOBUF_C_LABEL_REQUIRED && field->type == PROTOBUF_C_TYPE_STRING)
            parse_member(row, field, "");
    }
    return row;
}

void *json_parse_row(const ProtobufCMessageDescriptor *type, const char *text, size_t size) {
    g_autofree char *terminated = g_strndup(text, size);
    yajl_val object = yajl_tree_parse(terminated, NULL, 0);
    void *row = parse_object(type, object);
    yajl_tree_free(object);
    return row;
}
