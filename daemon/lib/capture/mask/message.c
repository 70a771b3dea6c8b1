#include "daemon/lib/capture/mask/message.h"

#include "daemon/lib/capture/mask/keys.h"
#include "daemon/lib/capture/mask/policy.h"
#include "daemon/lib/capture/mask/shapes.h"
#include "proto/capture.pb-c.h"

/* protobuf-c allocates an unpacked message's texts with malloc(), as GLib does. */
static void replace(char **text, const char *masked) {
    free(*text);
    *text = g_strdup(masked);
}

static void mask_field(char **text, TextKind kind) {
    g_autoptr(GString) masked = mask_shapes(*text, strlen(*text), kind);
    if (masked)
        replace(text, masked->str);
}

/* The words are scanned together, because a flag in one word can make a password of the next. */
static void mask_command(char **words, size_t n_words) {
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < n_words; i++)
        g_string_append_len(line, words[i], (gssize)strlen(words[i]) + 1);
    g_autoptr(GString) masked = mask_shapes(line->str, line->len, TEXT_COMMAND);
    for (size_t i = 0, at = 0; masked && i < n_words; at += strlen(words[i++]) + 1)
        replace(&words[i], masked->str + at);
}

static void mask_meta(Pb__Meta *meta) {
    size_t size = strlen(meta->value);
    if (!key_hides_text(key_kind(meta->key, strlen(meta->key)), meta->value, size))
        return mask_field(&meta->value, TEXT_VALUE);
    mask_count(meta->value, size);
    replace(&meta->value, MASK);
}

static void mask_items(const ProtobufCFieldDescriptor *field, void **items, size_t n_items) {
    if (field->type == PROTOBUF_C_TYPE_STRING && g_str_equal(field->name, "command"))
        return mask_command((char **)items, n_items);
    /* Readers parse a site's detail, and open the files that paths name. */
    if (g_strv_contains((const char *[]){ "detail", "file", "path", NULL }, field->name))
        return;
    for (size_t i = 0; i < n_items; i++) {
        if (!items[i] || items[i] == field->default_value)
            continue;
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            mask_message(items[i]);
        else
            mask_field((char **)&items[i], TEXT_NAME);
    }
}

void mask_message(ProtobufCMessage *message) {
    if (message->descriptor == &pb__meta__descriptor)
        return mask_meta((Pb__Meta *)message);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            mask_items(field, G_STRUCT_MEMBER(void **, message, field->offset),
                       G_STRUCT_MEMBER(size_t, message, field->quantifier_offset));
        else
            mask_items(field, G_STRUCT_MEMBER_P(message, field->offset), 1);
    }
}
