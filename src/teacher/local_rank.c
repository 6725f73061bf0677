/* A local teacher's rankings. The question follows the node's own prompt, so that `self` computes
 * only the question and its answer. The answer is the action itself, which a small model finds
 * easier to give than a number, and is held to the candidates. */
#include "agent/prompt.h"
#include "agent/style.h"
#include "chat/calls.h"
#include "teacher/local.h"
#include "teacher/transcript.h"

#include <string.h>

typedef struct {
    const HpAgent *agent;
    HpRanking *ranking;
    GPtrArray *left; /* the actions that have no place yet, lent; ends with NULL */
    size_t n_picked;
    GArray *prompt;
    HpTrie *trie;
    HpGeneration generation;
} Question;

GArray *hp_local_answer_ids_new(const HpAgent *agent, const char *text)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    g_autoptr(json_t) reply = agent->style->chats ? hp_reply_parse(text) : NULL;
    if (reply && hp_chat_render_answer(agent->model->chat, reply, ids, NULL))
        return ids;
    hp_chat_begin_answer(agent->model->chat, text, ids);
    HpToken end = hp_chat_end_of_turn(agent->model->chat);
    return g_array_append_val(ids, end);
}

/* A reply may have several lines, and none of them may pass for the question. */
static char *candidate_line_dup(const HpTurn *turn, const char *action)
{
    if (!hp_turn_chats(turn))
        return g_strdup(action);
    g_autoptr(json_t) shown = hp_transcript_action_new(turn, action);
    return hp_json_spaced_dup(shown);
}

static void ask(Question *question)
{
    const HpAgent *agent = question->agent;
    g_autoptr(GString) note = g_string_new("\nCandidates:");
    size_t longest = 0;
    question->trie = hp_trie_new();
    for (size_t i = 0; i < question->left->len; i++) {
        const char *action = question->left->pdata[i];
        g_autofree char *line = candidate_line_dup(question->ranking->turn, action);
        g_string_append_printf(note, "\n%s", line);
        g_autoptr(GArray) ids = hp_local_answer_ids_new(agent, action);
        hp_trie_add(question->trie, (const HpToken *)ids->data, ids->len);
        longest = MAX(longest, ids->len);
    }
    g_string_append(note, "\nRepeat the best one.");
    question->prompt = hp_prompt_new_for_answer(agent, question->ranking->turn, note->str);
    if (!question->prompt) { /* the ranking stays unanswered */
        hp_trie_free(question->trie);
        return;
    }
    question->generation = (HpGeneration){
        .prompt = (const HpToken *)question->prompt->data,
        .n_prompt = question->prompt->len,
        .max_tokens = longest,
        .trie = question->trie,
        .data = question,
        .reply = hp_reply_new(),
    };
    hp_engine_submit(agent->engine, &question->generation);
}

/* One of the actions that are left, or NULL if the context had no room for it. */
static const char *read_answer(const Question *question)
{
    const GArray *reply = question->generation.reply->ids;
    for (size_t i = 0; i < question->left->len; i++) {
        g_autoptr(GArray) ids = hp_local_answer_ids_new(question->agent, question->left->pdata[i]);
        if (ids->len == reply->len && !memcmp(ids->data, reply->data, ids->len * sizeof(HpToken)))
            return question->left->pdata[i];
    }
    return NULL;
}

static void place(HpRanking *ranking, const char *action, size_t at)
{
    for (size_t i = 0; i < ranking->candidates->len; i++) {
        const HpTurn *candidate = ranking->candidates->pdata[i];
        if (candidate->action == action)
            ranking->places[i] = at;
    }
}

static void move_on(Question *question)
{
    size_t max_picks = question->ranking->max_picks;
    if (question->left->len > 1 && (max_picks == 0 || question->n_picked < max_picks)) {
        ask(question);
        return;
    }
    for (size_t i = 0; i < question->left->len; i++)
        place(question->ranking, question->left->pdata[i], question->n_picked);
    place(question->ranking, NULL, question->n_picked + 1);
    question->ranking->answered = true;
}

static void take_answer(Question *question)
{
    const char *best = read_answer(question);
    if (question->generation.reply->ids->len)
        hp_search_spend(question->ranking->search, question->prompt,
                        question->generation.reply->ids);
    g_array_unref(question->prompt);
    hp_trie_free(question->trie);
    hp_reply_free(question->generation.reply);
    if (best) {
        place(question->ranking, best, question->n_picked++);
        g_ptr_array_remove(question->left, (void *)best);
        move_on(question);
    }
}

bool hp_local_rank(const HpTeacher *teacher, GArray *rankings, G_GNUC_UNUSED GError **error)
{
    const HpAgent *agent = teacher->agent;
    g_autofree Question *questions = g_new(Question, rankings->len);
    for (size_t i = 0; i < rankings->len; i++) {
        HpRanking *ranking = &g_array_index(rankings, HpRanking, i);
        questions[i] =
            (Question){agent, ranking, .left = g_ptr_array_new_null_terminated(1, NULL, TRUE)};
        for (size_t j = 0; j < ranking->candidates->len; j++) {
            const HpTurn *candidate = ranking->candidates->pdata[j];
            if (candidate->action)
                g_ptr_array_add(questions[i].left, candidate->action);
        }
        move_on(&questions[i]);
    }
    for (HpGeneration *finished = NULL; (finished = hp_engine_poll(agent->engine));)
        take_answer(finished->data);
    for (size_t i = 0; i < rankings->len; i++)
        g_ptr_array_unref(questions[i].left);
    return true;
}
