/* A reply to `reset` or `step`, read into the terms of env.h. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* It never changes, so a state and its clones share it. */
typedef struct {
    char *observation;
    char *goal; /* of a reset alone */
    double reward, total_reward;
    bool done, success;
    bool is_off_scale; /* the rewards so far don't say what a win is */
    /* Digests of the episode's "system" and "tools", if it chats. */
    uint64_t system, tools;
    GStrv actions, expert; /* NULL if left out or empty */
    int distance;
} HpEnvReply;

/* Whether the reply to a reset is that of an environment that chats. */
bool hp_reply_chats(const json_t *reply);

/* `before` is the answer to the last request, or NULL if `request` is a reset. An error shows the
 * reply. It is an HP_ERROR_UNSUPPORTED if the reply is well formed but can't be honoured. */
HpEnvReply *hp_answer_new(const json_t *request, const json_t *reply, const HpEnvReply *before,
                          bool chats, GError **error);
HpEnvReply *hp_answer_ref(HpEnvReply *answer);
void hp_answer_unref(HpEnvReply *answer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpEnvReply, hp_answer_unref)

/* Sets an HP_ERROR_INPUT of `fault`, as in "gave no tasks", that shows the reply. Returns false. */
bool hp_reply_refuse(const json_t *reply, const char *fault, GError **error);
