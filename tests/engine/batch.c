/* Makes batches of sequences and runs them through an engine. */
#include "engine/batch.h"

#include "base/json.h"
#include "engine/floats.h"
#include "engine/subject.h"

#include <math.h>

enum { MAX_OBSERVATION = 40, MAX_REPLY = 12 };

static void sample_free(void *data)
{
    Sample *sample = data;
    g_array_unref(sample->prompt);
    hp_reply_free(sample->reply);
    g_free(sample);
}

GPtrArray *batch_new(void)
{
    return g_ptr_array_new_with_free_func(sample_free);
}

Sample *batch_add(GPtrArray *batch, float temperature)
{
    Sample *sample = g_new(Sample, 1);
    *sample = (Sample){g_array_new(FALSE, FALSE, sizeof(HpToken)), hp_reply_new(), temperature};
    g_ptr_array_add(batch, sample);
    return sample;
}

GPtrArray *batch_slice(const GPtrArray *batch, size_t first, size_t n)
{
    GPtrArray *slice = g_ptr_array_new();
    for (size_t i = first; i < first + n; i++)
        g_ptr_array_add(slice, batch->pdata[i]);
    return slice;
}

HpGeneration sample_generation(const Sample *sample, size_t max_tokens, HpRandom random)
{
    return (HpGeneration){
        .prompt = tokens(sample->prompt),
        .n_prompt = sample->prompt->len,
        .max_tokens = max_tokens,
        .temperature = sample->temperature,
        .random = random,
        .reply = sample->reply,
    };
}

/* ---- Recorded batches ---- */

json_t *record_load(const char *model, const char *kind)
{
    g_autofree char *relative = g_strdup_printf("pytorch/%s-%s.json", model, kind);
    g_autofree char *path = subject_fixture_path_dup(relative);
    g_autoptr(GError) error = NULL;
    json_t *record = hp_json_load(path, 0, &error);
    g_assert_no_error(error);
    return record;
}

static void tokens_add_json(GArray *array, const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        HpToken id = (HpToken)json_integer_value(json_array_get(ids, i));
        g_array_append_val(array, id);
    }
}

GPtrArray *batch_from_record(const json_t *record)
{
    GPtrArray *batch = batch_new();
    const json_t *sequences = json_object_get(record, "sequences");
    for (size_t i = 0; i < json_array_size(sequences); i++) {
        const json_t *sequence = json_array_get(sequences, i);
        const json_t *response = json_object_get(sequence, "response");
        double temperature = json_number_value(json_object_get(sequence, "temperature"));
        Sample *sample = batch_add(batch, (float)temperature);
        tokens_add_json(sample->prompt, json_object_get(sequence, "prompt"));
        for (size_t t = 0; t < json_array_size(response); t++) {
            g_autoptr(GArray) mask = g_array_new(FALSE, FALSE, sizeof(HpToken));
            tokens_add_json(mask, json_array_get(json_object_get(sequence, "masks"), t));
            HpToken id = (HpToken)json_integer_value(json_array_get(response, t));
            hp_reply_add(sample->reply, id, 0, tokens(mask), mask->len);
        }
    }
    return batch;
}

/* ---- Random batches ---- */

void tokens_add_random(GArray *array, HpRandom *random, size_t n, size_t n_tokens)
{
    for (size_t i = 0; i < n; i++) {
        HpToken id = (HpToken)hp_random_below(random, n_tokens);
        g_array_append_val(array, id);
    }
}

/* The token is free, forced, or one of about 3 or 30. */
static void add_masked(HpReply *reply, HpToken id, HpRandom *random, size_t n_tokens)
{
    static const size_t rivals[] = {0, 2, 30};
    g_autoptr(GArray) mask = g_array_new(FALSE, FALSE, sizeof(HpToken));
    if (hp_random_below(random, 2)) {
        size_t n_rivals = rivals[hp_random_below(random, G_N_ELEMENTS(rivals))];
        for (HpToken other = 0; (size_t)other < n_tokens; other++) {
            if (other == id || hp_random_below(random, n_tokens) < n_rivals)
                g_array_append_val(mask, other);
        }
    }
    hp_reply_add(reply, id, 0, tokens(mask), mask->len);
}

/* Fills `path` with a prompt and a reply that share a part of `earlier`. Returns the length of the
 * prompt. */
static size_t branch(GArray *path, const Sample *earlier, HpRandom *random, size_t n_tokens)
{
    g_array_append_vals(path, earlier->prompt->data, earlier->prompt->len);
    g_array_append_vals(path, earlier->reply->ids->data, earlier->reply->ids->len);
    size_t n_prompt = earlier->prompt->len, n_reply = earlier->reply->ids->len;
    size_t kind = hp_random_below(random, 6);
    if (kind == 0) { /* a duplicate or a prefix */
        g_array_set_size(path, path->len - hp_random_below(random, MIN(n_reply, 3)));
        return n_prompt;
    }
    if (kind <= 2) { /* a fork at the reply's first token, or within it */
        g_array_set_size(path, n_prompt + (kind == 1 ? 0 : hp_random_below(random, n_reply)));
    } else { /* a fork anywhere, or the next turn */
        if (kind == 3)
            g_array_set_size(path, hp_random_below(random, path->len));
        tokens_add_random(path, random, 1 + hp_random_below(random, MAX_OBSERVATION), n_tokens);
        n_prompt = path->len;
    }
    tokens_add_random(path, random, 1 + hp_random_below(random, MAX_REPLY), n_tokens);
    return n_prompt;
}

GPtrArray *batch_random(uint64_t seed, size_t n_samples, size_t n_tokens)
{
    static const float temperatures[] = {1, 1, 0.7F, 1.3F};
    HpRandom random = hp_random_seed(seed);
    GPtrArray *batch = batch_new();
    while (batch->len < n_samples) {
        g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(HpToken));
        size_t n_prompt = MAX_OBSERVATION;
        if (batch->len == 0) {
            tokens_add_random(path, &random, n_prompt + MAX_REPLY, n_tokens);
        } else {
            /* Recent samples are favoured, which makes the tree deep. */
            size_t back = 1 + hp_random_below(&random, MIN(batch->len, 4));
            n_prompt = branch(path, batch->pdata[batch->len - back], &random, n_tokens);
        }
        if (path->len + BATCH_HEADROOM > SUBJECT_MAX_CONTEXT)
            continue;
        Sample *sample = batch_add(batch, temperatures[hp_random_below(&random, 4)]);
        g_array_append_vals(sample->prompt, path->data, n_prompt);
        for (size_t t = n_prompt; t < path->len; t++)
            add_masked(sample->reply, tokens(path)[t], &random, n_tokens);
    }
    return batch;
}

/* ---- Running a batch ---- */

GArray *batch_logp_new(const GPtrArray *batch)
{
    GArray *logp = floats_new(0);
    for (size_t i = 0; i < batch->len; i++) {
        const Sample *sample = batch->pdata[i];
        g_array_append_vals(logp, sample->reply->logp->data, sample->reply->logp->len);
    }
    return logp;
}

/* Sets *logp to the array that the sequences write to. It starts as NaN, so a gap shows. */
static HpSequence *sequences_new(const GPtrArray *batch, GArray **logp)
{
    *logp = batch_logp_new(batch);
    for (size_t i = 0; i < (*logp)->len; i++)
        floats(*logp)[i] = NAN;
    HpSequence *sequences = g_new(HpSequence, batch->len);
    float *next = floats(*logp);
    for (size_t i = 0; i < batch->len; i++) {
        const Sample *sample = batch->pdata[i];
        const HpReply *reply = sample->reply;
        sequences[i] = (HpSequence){
            .prompt = tokens(sample->prompt),
            .n_prompt = sample->prompt->len,
            .response = tokens(reply->ids),
            .n_response = reply->ids->len,
            .masks = reply->mask_ids->len ? hp_reply_masks(reply) : (HpMasks){0},
            .temperature = sample->temperature,
            .logp = next,
        };
        next += reply->ids->len;
    }
    return sequences;
}

GArray *batch_score(HpEngine *engine, const GPtrArray *batch)
{
    GArray *logp = NULL;
    g_autofree HpSequence *sequences = sequences_new(batch, &logp);
    hp_engine_score(engine, sequences, batch->len);
    return logp;
}

typedef struct {
    const HpSequence *sequences;
    GArray *seen; /* the log-prob that each token's derivative was asked at */
    size_t n_calls;
    TokenGradient gradient;
    void *data;
} Backward;

static bool is_forced(const HpSequence *sequence, size_t index)
{
    const uint32_t *starts = sequence->masks.starts;
    return starts && starts[index + 1] - starts[index] == 1;
}

static float watch_gradient(void *data, size_t sequence, size_t index, float logp)
{
    Backward *backward = data;
    g_assert_false(is_forced(&backward->sequences[sequence], index));
    size_t flat = (size_t)(backward->sequences[sequence].logp - backward->sequences->logp) + index;
    floats(backward->seen)[flat] = logp;
    backward->n_calls++;
    return backward->gradient ? backward->gradient(backward->data, flat, logp)
                              : 0.3F + sinf(7 * logp);
}

GArray *batch_backward(HpEngine *engine, const GPtrArray *batch, TokenGradient gradient, void *data)
{
    GArray *logp = NULL;
    g_autofree HpSequence *sequences = sequences_new(batch, &logp);
    g_autoptr(GArray) seen = floats_new(logp->len);
    Backward backward = {sequences, seen, 0, gradient, data};
    hp_engine_backward(engine, sequences, batch->len, watch_gradient, &backward);

    size_t n_chosen = 0;
    for (size_t i = 0; i < batch->len; i++) {
        for (size_t t = 0; t < sequences[i].n_response; t++)
            n_chosen += !is_forced(&sequences[i], t);
    }
    g_assert_cmpuint(backward.n_calls, ==, n_chosen);
    floats_assert_equal("log-probs that the loss saw", seen, logp);
    return logp;
}

GArray *batch_gradient_new(HpEngine *engine, const GPtrArray *batch)
{
    hp_engine_write(engine, HP_STATE_GRADIENT, 0, hp_engine_n_trained(engine), NULL);
    g_array_unref(batch_backward(engine, batch, NULL, NULL));
    return engine_state_new(engine, HP_STATE_GRADIENT);
}
