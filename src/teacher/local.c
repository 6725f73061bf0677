/* A small model can't write a review, but it can play. So it is put in the student's place at each
 * turn, and its answers are its own action and how much likelier it finds that than the student's.
 */
#include "teacher/local.h"

#include "agent/agent.h"
#include "agent/prompt.h"
#include "agent/resolve.h"
#include "agent/style.h"
#include "teacher/transcript.h"

#include <math.h>

/* A turn is a candidate if the teacher finds its own action this many times as likely. */
static const double telling_odds = 10;

/* ---- Acting ---- */

static bool advise(const HpTeacher *teacher, GArray *advice, GError **error)
{
    const HpAgent *agent = teacher->agent;
    g_autoptr(GPtrArray) asides = g_ptr_array_new_with_free_func((GDestroyNotify)hp_episode_free);
    size_t n_begun = 0;
    /* The latest starts first, and an episode's first turns hold the prefixes of its others. */
    for (size_t i = advice->len; i-- > 0;) {
        HpAdvice *one = &g_array_index(advice, HpAdvice, i);
        g_ptr_array_add(asides, hp_episode_new_detached(one->turn));
        n_begun += agent->ops->begin(agent, asides->pdata[asides->len - 1], 0, one);
    }
    while (n_begun > 0) {
        void *owner = NULL;
        HpTurn *turn = NULL;
        if (!agent->ops->next(agent, &owner, &turn, error))
            return false;
        if (!owner)
            continue;
        n_begun--;
        if (turn->action)
            ((HpAdvice *)owner)->actions = g_strdupv((char *[]){turn->action, NULL});
        hp_turn_free(turn);
    }
    return true;
}

/* ---- Weighing two replies ---- */

typedef struct {
    GArray *prompt, *replies[2];
    float *logp[2];
} BinaryChoice;

static void choice_clear(void *data)
{
    BinaryChoice *choice = data;
    g_clear_pointer(&choice->prompt, g_array_unref);
    for (size_t i = 0; i < 2; i++) {
        g_array_unref(choice->replies[i]);
        g_free(choice->logp[i]);
    }
}

static GArray *choices_new(void)
{
    GArray *choices = g_array_new(FALSE, FALSE, sizeof(BinaryChoice));
    g_array_set_clear_func(choices, choice_clear);
    return choices;
}

static void add_choice_take(const HpAgent *agent, GArray *choices, GArray *prompt,
                            const char *first, const char *second)
{
    BinaryChoice choice = {prompt, .replies = {hp_local_answer_ids_new(agent, first),
                                               hp_local_answer_ids_new(agent, second)}};
    g_array_append_val(choices, choice);
}

static void score_choices(const HpAgent *agent, GArray *choices)
{
    g_autoptr(GArray) sequences = g_array_new(FALSE, FALSE, sizeof(HpSequence));
    for (size_t i = 0; i < 2 * (size_t)choices->len; i++) {
        BinaryChoice *choice = &g_array_index(choices, BinaryChoice, i / 2);
        const GArray *prompt = choice->prompt, *reply = choice->replies[i % 2];
        if (!prompt || prompt->len + reply->len > hp_engine_info(agent->engine).max_context)
            continue;
        choice->logp[i % 2] = g_new(float, reply->len);
        HpSequence sequence = {(const HpToken *)prompt->data, (const HpToken *)reply->data,
                               prompt->len, reply->len, .logp = choice->logp[i % 2]};
        g_array_append_val(sequences, sequence);
    }
    hp_engine_score(agent->engine, (const HpSequence *)sequences->data, sequences->len);
}

/* For the first reply against the second. NAN if the context had no room for one. */
static double log_odds(const BinaryChoice *choice)
{
    double sums[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        if (!choice->logp[i])
            return NAN;
        for (size_t j = 0; j < choice->replies[i]->len; j++)
            sums[i] += choice->logp[i][j];
    }
    return sums[0] - sums[1];
}

/* ---- Reviews ---- */

static bool disagrees(const HpAdvice *advice, const HpTurn *turn)
{
    return advice->actions && !hp_action_equal(advice->actions[0], turn->action);
}

/* The earliest telling turns. A lost episode that has none gets the nearest to one. */
static void choose_candidates(HpReview *review, HpAdvice *advice, const GArray *choices)
{
    size_t max_candidates = review->settings.max_candidates;
    const GPtrArray *turns = review->episode->turns;
    size_t nearest = turns->len;
    double nearest_odds = -INFINITY;
    for (size_t i = 0, k = 0; i < turns->len && review->candidates->len < max_candidates; i++) {
        if (!disagrees(&advice[i], turns->pdata[i]))
            continue;
        double odds = log_odds(&g_array_index(choices, BinaryChoice, k++));
        if (odds > log(telling_odds))
            hp_review_add_take(review, turns->pdata[i], g_strdupv(advice[i].actions));
        if (odds > nearest_odds) {
            nearest = i;
            nearest_odds = odds;
        }
    }
    if (review->candidates->len == 0 && nearest < turns->len &&
        !hp_episode_get_last(review->episode)->success)
        hp_review_add_take(review, turns->pdata[nearest], g_strdupv(advice[nearest].actions));
}

static void weigh_turns(const HpAgent *agent, HpReview *review, HpAdvice *advice)
{
    g_autoptr(GArray) choices = choices_new();
    const GPtrArray *turns = review->episode->turns;
    review->failed = turns->len > 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        review->failed &= !advice[i].actions;
        if (!disagrees(&advice[i], turn))
            continue;
        const char *goal = turn->tree->goal, *taken = turn->action ? turn->action : "";
        bool is_first = turn->depth == 1;
        g_autofree char *own = hp_style_write(agent->style, goal, advice[i].actions[0], is_first);
        g_autofree char *theirs = hp_style_write(agent->style, goal, taken, is_first);
        add_choice_take(agent, choices, hp_prompt_new_for_answer(agent, turn->parent, NULL), own,
                        theirs);
    }
    score_choices(agent, choices);
    choose_candidates(review, advice, choices);
}

/* An episode at a time, so that its prompts are still cached when they are scored. */
static bool review_all(const HpTeacher *teacher, GArray *reviews, GError **error)
{
    for (size_t i = 0; i < reviews->len; i++) {
        HpReview *review = &g_array_index(reviews, HpReview, i);
        g_autoptr(GArray) advice = hp_advice_array_new();
        for (size_t j = 0; j < review->episode->turns->len; j++) {
            HpAdvice question = {.turn = ((HpTurn *)review->episode->turns->pdata[j])->parent};
            g_array_append_val(advice, question);
        }
        if (!advise(teacher, advice, error))
            return false;
        weigh_turns(teacher->agent, review, (HpAdvice *)advice->data);
    }
    return true;
}

/* ---- Verdicts ---- */

/* A plain episode is shown as it was played, which is what a small model reads best. One with a
 * system prompt of its own, or beside a rubric, must be set apart from what the judge is told. */
static GArray *verdict_prompt_new(const HpTeacher *teacher, const HpTurn *last)
{
    if (!teacher->settings.rubric && !hp_turn_chats(last)) {
        HpAgent unbriefed = *teacher->agent;
        unbriefed.extra_instructions = NULL;
        return hp_prompt_new_for_answer(&unbriefed, last, "\nIs the task done? Say Yes or No.");
    }
    g_autofree char *request =
        g_strconcat(teacher->settings.rubric ? "Does the agent's work meet the rubric?"
                                             : hp_verdict_get_question(last),
                    " Say Yes or No.", NULL);
    g_autoptr(json_t) messages =
        hp_transcript_messages_take(teacher, true, hp_transcript_new(last), request);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    HpChatPrompt prompt = {messages, .n_messages = json_array_size(messages)};
    return hp_chat_render_prompt(teacher->agent->model->chat, &prompt, ids, NULL)
               ? g_steal_pointer(&ids)
               : NULL;
}

/* The score is the chance of Yes, given that the answer is Yes or No. */
static bool judge(const HpTeacher *teacher, GArray *verdicts, G_GNUC_UNUSED GError **error)
{
    for (size_t i = 0; i < verdicts->len; i++) {
        HpVerdict *verdict = &g_array_index(verdicts, HpVerdict, i);
        const HpTurn *last = hp_episode_get_last(verdict->episode);
        if (!last->observation)
            continue;
        g_autoptr(GArray) choices = choices_new();
        add_choice_take(teacher->agent, choices, verdict_prompt_new(teacher, last), "Yes", "No");
        score_choices(teacher->agent, choices);
        double odds = log_odds(&g_array_index(choices, BinaryChoice, 0));
        verdict->answered = !isnan(odds);
        verdict->won = odds > 0;
        if (verdict->answered)
            verdict->score = 1 / (1 + exp(-odds));
        else
            verdict->reason =
                g_strdup("the episode outgrows its context, or doesn't suit its chat template");
    }
    return true;
}

const HpTeacherOps hp_local_teacher = {review_all, advise, hp_local_rank, judge,
                                       .is_expert = false};
