/* What one record of a log means, whatever its layout. */
#pragma once

#include "chat/conversation.h"

#include <stdint.h>

/* Where a record stands, so that it can be read again. */
typedef struct {
    uint64_t offset;
    uint32_t size_bytes;
    uint32_t number : 31; /* of its line, or of its item in a list */
    uint32_t is_copy : 1; /* it stands in the log's scratch file */
} HpLogPlace;

typedef struct {
    HpLogPlace place;
    /* In the form of chat/conversation.h. A preference has two whole conversations, of which
     * `messages` is the chosen one. Otherwise `rejected` is NULL. */
    json_t *messages, *rejected, *tools;
    char *task;             /* NULL if it names none */
    json_t *seed;           /* as it was given, or NULL */
    double reward, success; /* NAN if it has none; a success is 0 or 1 */
    bool is_unscored;       /* it has a key for one of the two, and null there */
    bool is_request;        /* one call to a model, whose messages the next call's record repeats */

    /* Two sets, as objects: of phrases that say what was changed or left out, each reading on from
     * "3 lines", and of the keys that were not read. */
    json_t *remarks, *unread;
} HpLogEntry;

void hp_log_entry_clear(HpLogEntry *entry);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpLogEntry, hp_log_entry_clear)

void hp_log_entry_note(HpLogEntry *entry, const char *phrase);

/* The same for all spellings of a message. Ids, weights and reasoning have no part in it, since a
 * client may or may not send those back. */
uint64_t hp_message_hash(const json_t *message);
/* That of the first n_messages. */
uint64_t hp_messages_hash(const json_t *messages, size_t n_messages);
