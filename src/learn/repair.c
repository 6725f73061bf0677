/* A task has one round under way at a time, and is touched only when all the episodes of that round
 * are through. So its tree grows alike whenever the answers come. */
#include "learn/repair.h"

#include "agent/resolve.h"
#include "learn/groups.h"
#include "learn/wins.h"
#include "teacher/question_queue.h"

#include <math.h>

typedef struct {
    size_t index; /* among the step's trees */
    size_t n_reviews;
    size_t first_episode, n_playing; /* of this round: an index in the tree, and a count */
    HpEpisode *lost;                 /* the one under review */
    /* That as if it had started at the root, so that a review may fault any of its turns. It lends
     * all that it holds but its array of turns. */
    HpEpisode whole;
} Task;

typedef struct {
    const HpAgent *agent;
    HpRepairSettings settings;
    HpReviewSettings review;
    HpQuestionQueue *queue;
    GHashTable *tasks; /* HpTree -> Task */
    HpRepairs *repairs;
} Repairing;

static void task_free(void *data)
{
    Task *task = data;
    g_clear_pointer(&task->whole.turns, g_ptr_array_unref);
    g_free(task);
}

void hp_repairs_free(HpRepairs *repairs)
{
    if (!repairs)
        return;
    g_array_unref(repairs->list);
    g_free(repairs);
}

/* ---- When an episode is through ---- */

static HpEpisode *find_lost(const HpTree *tree, size_t first)
{
    for (size_t i = first; i < tree->episodes->len; i++) {
        HpEpisode *episode = tree->episodes->pdata[i];
        if (episode->turns->len > 0 && episode->end != HP_END_ERROR && episode->end != HP_END_OPEN)
            return episode;
    }
    return NULL;
}

static HpEpisode whole_episode_new(const HpEpisode *episode)
{
    HpEpisode whole = *episode;
    HpTurn *turn = hp_episode_get_last(episode);
    whole.turns = g_ptr_array_new();
    g_ptr_array_set_size(whole.turns, (int)turn->depth);
    for (; turn->parent; turn = turn->parent)
        whole.turns->pdata[turn->depth - 1] = turn;
    whole.from = turn;
    return whole;
}

static void review_if_lost(void *data, HpEpisode *episode, size_t place)
{
    const Repairing *all = data;
    HpTree *tree = episode->from->tree;
    Task *task = g_hash_table_lookup(all->tasks, tree);
    if (!task) {
        task = g_new(Task, 1);
        *task = (Task){place / all->settings.group, .n_playing = all->settings.group};
        g_hash_table_insert(all->tasks, tree, task);
    }
    if (--task->n_playing > 0 || task->n_reviews == all->settings.max_rounds ||
        hp_tree_find_win(tree))
        return;
    task->lost = find_lost(tree, task->first_episode);
    if (!task->lost)
        return;
    g_clear_pointer(&task->whole.turns, g_ptr_array_unref);
    task->whole = whole_episode_new(task->lost);
    HpReview review = hp_review_new(&task->whole, all->review);
    hp_question_queue_add(all->queue, &review, task->index);
}

/* ---- When a review comes ---- */

/* Where actions are listed, the policy draws among those that the teacher accepts. It then keeps
 * its own taste among equally good ones, and its reply has the same masks as the one that it
 * replaces. */
static HpEpisode *branch_by_advice(const HpAgent *agent, HpTurn *after, const char *const *accepted)
{
    HpEpisode *branch = hp_episode_branch(after, HP_EPISODE_SEARCH);
    if (hp_agent_picks_action(agent, after))
        hp_episode_allow_only(branch, accepted);
    else
        branch->next_action = g_strdup(accepted[0]);
    return branch;
}

static void take_review(const Repairing *all, HpReview *review, GPtrArray *unplayed)
{
    HpRepairs *repairs = all->repairs;
    const HpTree *tree = review->episode->from->tree;
    Task *task = g_hash_table_lookup(all->tasks, tree);
    task->lost->lesson = g_steal_pointer(&review->lesson);
    task->first_episode = tree->episodes->len;
    repairs->n_failed += review->failed;
    repairs->n_misplaced += (double)review->n_misplaced;
    for (size_t i = 0; i < review->candidates->len; i++) {
        const HpAdvice *candidate = &g_array_index(review->candidates, HpAdvice, i);
        HpTurn *taken = candidate->turn;
        g_autofree const char **accepted = hp_advice_resolve(candidate->actions, taken->parent);
        repairs->n_named++;
        repairs->n_resolved += hp_advice_mark(candidate->actions, taken, false);
        if (!accepted[0] || hp_action_is_among(taken->action, accepted))
            continue;
        HpRepair repair = {taken, branch_by_advice(all->agent, taken->parent, accepted),
                           task->n_reviews, task->index};
        g_array_append_val(repairs->list, repair);
        g_ptr_array_add(unplayed, repair.branch);
        task->n_playing++;
    }
    task->n_reviews++;
}

static bool is_waiting(const void *data)
{
    return hp_question_queue_is_waiting(((const Repairing *)data)->queue);
}

static bool poll_reviews(void *data, bool is_idle, GPtrArray *unplayed, GError **error)
{
    const Repairing *all = data;
    g_autoptr(GPtrArray) reviews = hp_question_queue_poll(all->queue, is_idle, error);
    for (size_t i = 0; reviews && i < reviews->len; i++)
        take_review(all, reviews->pdata[i], unplayed);
    return reviews;
}

/* ---- A step ---- */

static int compare_repairs(const void *a, const void *b)
{
    const HpRepair *first = a, *second = b;
    if (first->round != second->round)
        return first->round < second->round ? -1 : 1;
    return (first->task > second->task) - (first->task < second->task);
}

HpRepairs *hp_repairs_play(const HpStepContext *context, HpRepairSettings settings,
                           HpStepResult *result, GError **error)
{
    /* All that comes before a repair is imitated with its win, so it should hold no mistake. */
    HpReviewSettings review = {settings.max_candidates, .names_earliest = true};
    double most_calls = (double)context->settings->tasks * (double)settings.max_rounds *
                        (double)hp_review_count_most_calls(review);
    /* What the cache saves depends on the order of play. A stage that counts computed tokens would
     * end, and lower its learning rate, by the timing of the answers. So it goes round by round. */
    if (context->settings->budget_tokens)
        most_calls = INFINITY;
    g_autoptr(HpQuestionQueue) queue =
        hp_question_queue_new(context->teacher, HP_DUTY_REVIEW, most_calls);
    g_autoptr(GHashTable) tasks = g_hash_table_new_full(NULL, NULL, NULL, task_free);
    g_autoptr(HpRepairs) repairs = g_new0(HpRepairs, 1);
    repairs->list = g_array_new(FALSE, FALSE, sizeof(HpRepair));
    Repairing all = {context->agent, settings, review, queue, tasks, repairs};
    HpFollowUp follow_up = {{review_if_lost, is_waiting, poll_reviews, .data = &all},
                            "trial",
                            .n_turns = settings.plays_on ? 0 : 1};
    if (!hp_groups_play_followed(context, settings.group, follow_up, result, error))
        return NULL;
    g_array_sort(repairs->list, compare_repairs); /* which is stable */
    return g_steal_pointer(&repairs);
}
