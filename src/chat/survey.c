#include "chat/survey.h"

#include "base/random.h"

#include <math.h>

/* How far from 0 or 1 a sum of floats may be, and still count as that. */
static const double tolerance = 1e-6;

/* A record of one request, by the hash of its whole conversation. */
typedef struct {
    size_t row;
    uint64_t hash;
    bool has_reasoning; /* in its own reply */
} Request;

typedef struct {
    HpLogSurvey *survey;
    HpSurveyVisitor visitor;
    double min_reward; /* NAN if the user gave none */
    GArray *requests;  /* Request */
    /* The hash of each request's conversation up to its previous reply -> whether that reply was
     * sent back with its reasoning. */
    GHashTable *continued;
} Surveying;

void hp_log_survey_clear(HpLogSurvey *survey)
{
    g_clear_pointer(&survey->rows, g_array_unref);
    g_clear_pointer(&survey->unknown_scale, g_free);
}

static uint64_t hash_task(const HpLogEntry *entry)
{
    if (entry->task)
        return hp_random_fork_text(hp_random_seed(0), entry->task).key;
    size_t n = 0;
    while (n < json_array_size(entry->messages) &&
           !hp_message_is(json_array_get(entry->messages, n), "assistant"))
        n++;
    return hp_messages_hash(entry->messages, n);
}

/* A reward alone is left for later, when the scale is known. */
static HpOutcome first_outcome(const HpLogEntry *entry, double min_reward)
{
    double reward = isnan(entry->reward) ? entry->success : entry->reward;
    if (isnan(reward))
        return entry->is_unscored ? HP_OUTCOME_UNSCORED : HP_OUTCOME_NONE;
    if (!isnan(min_reward))
        return reward >= min_reward ? HP_OUTCOME_WON : HP_OUTCOME_LOST;
    if (!isnan(entry->success))
        return entry->success == 1 ? HP_OUTCOME_WON : HP_OUTCOME_LOST;
    return HP_OUTCOME_UNSCORED;
}

static void add_request(Surveying *surveying, const json_t *messages)
{
    size_t n = json_array_size(messages);
    Request request = {surveying->survey->rows->len, hp_messages_hash(messages, n),
                       json_object_get(json_array_get(messages, n - 1), HP_REASONING)};
    g_array_append_val(surveying->requests, request);
    do
        n--;
    while (n > 0 && !hp_message_is(json_array_get(messages, n - 1), "assistant"));
    uint64_t earlier = hp_messages_hash(messages, n);
    bool has_reasoning = n > 0 && json_object_get(json_array_get(messages, n - 1), HP_REASONING);
    g_hash_table_insert(surveying->continued, g_memdup2(&earlier, sizeof earlier),
                        GINT_TO_POINTER(has_reasoning));
}

static bool add_row(void *data, HpLogEntry *entry, GError **fault)
{
    Surveying *surveying = data;
    HpLogRow row = {entry->place, hash_task(entry), entry->reward,
                    .outcome = first_outcome(entry, surveying->min_reward),
                    .is_preference = entry->rejected};
    if (!surveying->visitor.accept(surveying->visitor.data, entry, &row, fault))
        return false;
    if (entry->is_request)
        add_request(surveying, entry->messages);
    g_array_append_val(surveying->survey->rows, row);
    return true;
}

static void pass_on_skip(void *data, size_t number, const char *fault)
{
    const Surveying *surveying = data;
    if (surveying->visitor.skipped)
        surveying->visitor.skipped(surveying->visitor.data, number, fault);
}

/* An agent's tenth request repeats the nine replies before it. Reading only the last request of
 * each conversation trains every reply once. Returns how many rows were removed. */
static size_t remove_continued(const Surveying *surveying)
{
    GArray *rows = surveying->survey->rows;
    const Request *requests = (const Request *)surveying->requests->data;
    size_t n_kept = 0, n_before = rows->len;
    for (size_t i = 0, next = 0; i < n_before; i++) {
        bool is_request = next < surveying->requests->len && requests[next].row == i;
        if (!is_request || !g_hash_table_contains(surveying->continued, &requests[next].hash))
            g_array_index(rows, HpLogRow, n_kept++) = g_array_index(rows, HpLogRow, i);
        next += is_request;
    }
    g_array_set_size(rows, (guint)n_kept);
    return n_before - n_kept;
}

static size_t count_lost_reasoning(const Surveying *surveying)
{
    size_t n = 0;
    for (guint i = 0; i < surveying->requests->len; i++) {
        const Request *request = &g_array_index(surveying->requests, Request, i);
        n += request->has_reasoning &&
             g_hash_table_contains(surveying->continued, &request->hash) &&
             !g_hash_table_lookup(surveying->continued, &request->hash);
    }
    return n;
}

static void settle_rewards(HpLogSurvey *survey)
{
    HpLogRow *rows = (HpLogRow *)survey->rows->data;
    double least = INFINITY, most = -INFINITY;
    bool is_binary = true, is_needed = false;
    for (size_t i = 0; i < survey->rows->len; i++) {
        double reward = rows[i].reward;
        if (isnan(reward))
            continue;
        least = fmin(least, reward);
        most = fmax(most, reward);
        is_binary &= fabs(reward) <= tolerance || fabs(reward - 1) <= tolerance;
        is_needed |= rows[i].outcome == HP_OUTCOME_UNSCORED && !rows[i].is_preference;
    }
    if (is_needed && !is_binary)
        survey->unknown_scale = g_strdup_printf("its rewards run from %g to %g", least, most);
    for (size_t i = 0; i < survey->rows->len; i++) {
        if (is_binary && rows[i].outcome == HP_OUTCOME_UNSCORED && !isnan(rows[i].reward))
            rows[i].outcome = rows[i].reward > 0.5 ? HP_OUTCOME_WON : HP_OUTCOME_LOST;
        survey->has_outcomes |=
            rows[i].outcome == HP_OUTCOME_WON || rows[i].outcome == HP_OUTCOME_LOST;
    }
}

static bool read_min_reward(const char *text, double *min_reward, GError **error)
{
    char *end = NULL;
    *min_reward = text ? g_ascii_strtod(text, &end) : NAN;
    return !text || (end != text && !*end && isfinite(*min_reward)) ||
           hp_fail(error, HP_ERROR_USAGE,
                   "the least reward of a win must be a number, not \"%.40s\"", text);
}

bool hp_log_survey(HpLog *log, const char *min_reward, HpSurveyVisitor visitor, HpLogSurvey *survey,
                   GError **error)
{
    survey->rows = g_array_new(FALSE, FALSE, sizeof(HpLogRow));
    g_autoptr(GArray) requests = g_array_new(FALSE, FALSE, sizeof(Request));
    g_autoptr(GHashTable) continued =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    Surveying surveying = {survey, visitor, NAN, requests, continued};
    if (!read_min_reward(min_reward, &surveying.min_reward, error) ||
        !hp_log_read(log, (HpLogVisitor){add_row, pass_on_skip, .data = &surveying}, error))
        return false;
    hp_log_totals_count_as(hp_log_get_totals(log), "request(s)",
                           "are repeated in a later one, and are read only there",
                           remove_continued(&surveying));
    hp_log_totals_count_as(hp_log_get_totals(log), "request(s)",
                           "have reasoning that the later one doesn't repeat, which is left out",
                           count_lost_reasoning(&surveying));
    settle_rewards(survey);
    return true;
}
