/* What every user of jansson needs: automatic cleanup, files, and text that may not be UTF-8. */
#pragma once

#include "base/error.h"

#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Reads a file that holds one JSON object, with or without a byte order mark. `flags` are
 * jansson's decoding flags. An error names the file, the line and the cause. */
json_t *hp_json_load(const char *path, size_t flags, GError **error);

/* An object or array. Half of a surrogate pair, which a text cut inside an emoji has, reads as
 * U+FFFD, and an integer past 64 bits as a real. An error names the column and the cause. */
json_t *hp_json_parse(const char *text, size_t size_bytes, GError **error);

enum {
    HP_JSON_ANY = 1 << 0,    /* the value may be of any type */
    HP_JSON_PYTHON = 1 << 1, /* NaN and Infinity read as null, and an escaped NUL as U+FFFD */
    /* An integer past 64 bits keeps its digits. jansson has no such type, so it becomes a marked
     * string, which only hp_json_spaced_dup (chat/calls.h) spells as the number again. */
    HP_JSON_EXACT = 1 << 2,
};

json_t *hp_json_parse_with(const char *text, size_t size_bytes, unsigned flags, GError **error);
/* The object that the text starts with, after any white space, or NULL. *end is where it ends. */
json_t *hp_json_parse_leading(const char *text, unsigned flags, const char **end);
/* The sign and digits of an integer that HP_JSON_EXACT kept; NULL for any other value. */
const char *hp_json_get_big_integer(const json_t *value);

/* Writes a value, indented, whole or not at all. */
bool hp_json_save(const json_t *value, const char *path, GError **error);

/* A JSON string with U+FFFD in place of each byte that is not UTF-8. Never NULL. */
json_t *hp_json_string_new(const char *text);
/* The same, or JSON's null if `text` is NULL. */
json_t *hp_json_nullable_new(const char *text);
/* A chat message, as {"role", "content"}. */
json_t *hp_json_message_new(const char *role, const char *content);

/* The string under `key`; NULL if `object` is NULL, lacks the key or holds something else there. */
const char *hp_json_get_string(const json_t *object, const char *key);
/* The value under `key`, where null counts as left out. */
json_t *hp_json_get_given(const json_t *object, const char *key);
/* The number under `key`, or else 0. */
double hp_json_get_number(const json_t *object, const char *key);

/* The text of a model's reply: a string, or a list of pieces to run together. "" for anything else.
 * What users and tools send is read by chat/content.h. */
char *hp_json_content_dup(const json_t *content);
