/* A link leads to something outside that holds one episode at a time and answers the requests of
 * the environment protocol. A pool of them serves episodes side by side, from any thread. */
#pragma once

#include "base/json.h"

#include <stdint.h>

/* `peer` is what the pool was made with, and `line` is what `connect` returned. */
typedef struct {
    /* A peer that has no room for another gives an HP_ERROR_SERVICE. */
    void *(*connect)(void *peer, double timeout_seconds, GError **error);
    /* The reply, an object. A line that has closed gives an HP_ERROR_IO, and one that is silent an
     * HP_ERROR_LIMIT. */
    json_t *(*ask)(void *line, const json_t *request, double timeout_seconds, GError **error);
    /* Adds what the line knows to the message of an error. May be NULL. */
    void (*explain)(void *line, GError *error);
    /* Asks the other side to finish. May be NULL. */
    void (*hang_up)(void *line);
    /* Waits for that until the deadline, at most. */
    void (*close)(void *line, int64_t deadline);
    void (*peer_free)(void *peer);
} HpLinkOps;

typedef struct HpLinks HpLinks;

typedef struct {
    void *line;
    bool is_used;  /* it has answered before */
    json_t *reset; /* the request that began its episode, or NULL; the link owns it */
} HpLink;

/* Takes `peer`. */
HpLinks *hp_links_new(const HpLinkOps *ops, void *peer, double timeout_seconds);
/* Every link must have been given back or dropped. */
void hp_links_free(HpLinks *links);

/* An idle link, or a new one. If the peer is full, waits for either until the timeout. */
HpLink *hp_links_take(HpLinks *links, GError **error);
void hp_links_give_back(HpLinks *links, HpLink *link);
/* Closes a link that has failed with *error, and explains that. `error` may be NULL. */
void hp_links_drop(HpLinks *links, HpLink *link, GError **error);

/* Connects until the pool has `wanted` links or the peer refuses. Returns how many it has. */
size_t hp_links_reserve(HpLinks *links, size_t wanted);

/* A reply of {"error": ...} is an HP_ERROR_SERVICE. */
json_t *hp_links_ask(HpLinks *links, HpLink *link, const json_t *request, GError **error);

/* The start of a reply, to be quoted in a message. */
char *hp_excerpt_dup(const char *text);
