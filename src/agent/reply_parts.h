/* What sampled turns (agent/draft.h) and scripted ones (agent/script.h) are both made of, so that
 * they spell an action with the same ids. */
#pragma once

#include "agent/style.h"

bool hp_line_is_last(const HpAgent *agent, const HpLine *line);
bool hp_line_is_in_turn(const HpLine *line, const HpTurn *turn);
/* A newline, or after the last line the end of turn. */
void hp_line_add_end(const HpAgent *agent, const HpLine *line, GArray *ids);
GArray *hp_line_label_new(const HpAgent *agent, const HpLine *line, const HpTurn *turn);
/* What follows the line's label. It is kept to one line, so that no action starts with another.
 * NULL if the chat template refuses it. */
GArray *hp_line_body_new(const HpAgent *agent, const HpLine *line, const char *subject,
                         GError **error);

bool hp_reply_ends_turn(const HpModel *model, const HpReply *reply);
/* Frees the turn, fails its episode and returns NULL. */
HpTurn *hp_turn_give_up(HpTurn *turn, const GError *cause);
/* A turn with its plain prompt and the episode's next_hint. NULL if the chat template refuses the
 * conversation, and the episode then fails. */
HpTurn *hp_turn_begin(const HpAgent *agent, HpEpisode *episode);
/* The prompt with the hint, if the turn has one. */
GArray *hp_turn_shown_prompt_new(const HpAgent *agent, const HpTurn *turn);
/* Whether both fit the context. If not, the episode ends as truncated. */
bool hp_turn_check_room(const HpAgent *agent, const HpTurn *turn, size_t n_prompt, size_t n_reply);

/* The text of a whole reply from one of its tokens on, without the token that ends it. */
char *hp_reply_decode_from(const HpAgent *agent, const HpReply *reply, size_t first);
/* Stored turns keep their reasoning among their marks. */
void hp_turn_set_message_take(const HpAgent *agent, HpTurn *turn, json_t *message);
