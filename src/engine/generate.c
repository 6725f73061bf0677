/* Batched generation. Each pass takes the unread tokens of every running generation, whether those
 * are a prompt, a stretch that its trie forced, or one sampled token. */
#include "base/halt.h"
#include "engine/forward.h"
#include "engine/head.h"

typedef struct {
    HpGeneration *generation;
    HpPath path;
    const HpTrie *trie;     /* what may follow the tokens so far */
    const HpToken *allowed; /* next, by the trie or the guide */
    size_t n_allowed;
    size_t n_new;
    bool draws_again; /* as the guide refused a token */
    size_t n_pages;   /* set aside for it, as if it shared none */
    bool is_finished;
} Running;

static size_t length_of(const HpGeneration *generation)
{
    return generation->n_prompt + generation->reply->ids->len;
}

static size_t pages_for(const HpEngine *engine, const HpGeneration *generation)
{
    size_t most = engine->plan.max_context;
    size_t length = length_of(generation) + MIN(generation->max_tokens, most);
    return hp_cache_pages_for(MIN(length, most));
}

static void finish(Running *running, HpStop stop)
{
    running->generation->stop = stop;
    running->is_finished = true;
}

static bool is_stop_id(const HpGeneration *generation, HpToken token)
{
    for (size_t i = 0; i < generation->n_stop_ids; i++)
        if (generation->stop_ids[i] == token)
            return true;
    return false;
}

static void append(Running *running, HpToken token, float logp)
{
    HpGeneration *generation = running->generation;
    running->draws_again = generation->guide && !generation->guide->take(generation->guide, token);
    if (running->draws_again)
        return;
    size_t n_next = 0;
    hp_reply_add(generation->reply, token, logp, running->allowed, running->n_allowed);
    running->n_new++;
    if (running->trie) {
        running->trie = hp_trie_child(running->trie, token);
        hp_trie_next(running->trie, &n_next);
    }
    if (running->trie ? n_next == 0 : is_stop_id(generation, token))
        finish(running, HP_STOP_END);
    else if (generation->should_stop &&
             generation->should_stop(generation->data, generation->reply))
        finish(running, HP_STOP_CALLER);
}

/* After a halt, this picks the token that ends the reply soonest, without running the model. It is
 * an allowed token, so the reply stays well formed. */
static HpToken quickest_choice(const Running *running)
{
    if (running->n_allowed > 0)
        return running->allowed[0];
    return running->generation->n_stop_ids > 0 ? running->generation->stop_ids[0] : 0;
}

/* Goes on until it is finished, or needs the model to choose. */
static void advance(const HpEngine *engine, Running *running)
{
    while (!running->is_finished) {
        HpGuide *guide = running->generation->guide;
        if (running->trie)
            running->allowed = hp_trie_next(running->trie, &running->n_allowed);
        else if (guide)
            running->allowed = guide->allow(guide, &running->n_allowed);
        if (running->trie && running->n_allowed == 0)
            finish(running, HP_STOP_END);
        else if (running->n_new >= running->generation->max_tokens)
            finish(running, HP_STOP_LENGTH);
        else if (length_of(running->generation) >= engine->plan.max_context)
            finish(running, HP_STOP_CONTEXT);
        else if (running->n_allowed == 1)
            append(running, running->allowed[0], 0);
        else if (hp_halt_cuts())
            append(running, quickest_choice(running), 0);
        else
            return;
    }
}

/* Each needs a slot for the recurrent state that it starts from, and one for its next. */
static size_t most_running(const HpEngine *engine)
{
    size_t n_states = engine->plan.n_states;
    return hp_is_recurrent(engine) ? MIN((n_states - 3) / 2, HP_MAX_RUNNING) : HP_MAX_RUNNING;
}

static void admit(HpEngine *engine)
{
    size_t n_free = engine->plan.n_pages - 1;
    for (const GList *link = engine->running.head; link; link = link->next)
        n_free -= ((const Running *)link->data)->n_pages;
    while (engine->waiting.length > 0 && engine->running.length < most_running(engine)) {
        size_t n_pages = pages_for(engine, g_queue_peek_tail(&engine->waiting));
        if (n_pages > n_free)
            return;
        n_free -= n_pages;
        HpGeneration *generation = g_queue_pop_tail(&engine->waiting);
        Running *running = g_new(Running, 1);
        *running =
            (Running){.generation = generation, .trie = generation->trie, .n_pages = n_pages};
        advance(engine, running);
        g_queue_push_tail(&engine->running, running);
    }
}

static void retire(HpEngine *engine)
{
    for (GList *link = engine->running.head, *next = NULL; link; link = next) {
        next = link->next;
        Running *running = link->data;
        if (!running->is_finished)
            continue;
        engine->requested_tokens += running->path.length;
        hp_path_cut(engine->cache, &running->path, 0);
        g_queue_push_tail(&engine->finished, running->generation);
        g_queue_delete_link(&engine->running, link);
        g_free(running);
    }
}

/* Adds what fits of its unread tokens. Returns the row of its last token, or -1 if that must wait
 * for a later pass. */
static int32_t feed(HpPass *pass, Running *running)
{
    const HpGeneration *generation = running->generation;
    HpText text = {generation->prompt, (const HpToken *)generation->reply->ids->data,
                   generation->n_prompt};
    HpPath *path = &running->path;
    size_t length = length_of(generation);
    hp_pass_skip(pass, path, text, length);
    if (path->length == length) {
        int32_t shared = hp_pass_find(pass, *path);
        if (shared >= 0)
            return shared;
        /* The last token must be computed even if it is cached: the cache keeps keys and values,
         * but not the hidden state that the output head reads. */
        hp_path_cut(pass->engine->cache, path, length - 1);
        hp_pass_rewind(pass, path);
    }
    if (hp_pass_room(pass) > 0)
        hp_pass_add(pass, path, text, MIN(length, path->length + hp_pass_room(pass)));
    return path->length == length ? (int32_t)pass->n_rows - 1 : -1;
}

static HpChoice choice_of(Running *running, int32_t row)
{
    const HpGeneration *generation = running->generation;
    HpRandom random = hp_random_fork(generation->random, length_of(generation));
    if (running->draws_again)
        random = hp_random_fork_text(random, "again");
    return (HpChoice){.row = row,
                      .temperature = generation->temperature,
                      .token = generation->temperature > 0 ? HP_PICK_SAMPLE : HP_PICK_LIKELIEST,
                      .uniform = hp_random_uniform(&random),
                      .allowed = running->n_allowed ? running->allowed : NULL,
                      .n_allowed = running->n_allowed,
                      .sampler = generation->sampler,
                      .owner = running};
}

static void run_pass(HpEngine *engine)
{
    gint64 start_us = g_get_monotonic_time();
    g_autoptr(HpPass) pass = hp_pass_new(engine);
    HpChoice choices[HP_MAX_RUNNING];
    size_t n_choices = 0;
    for (const GList *link = engine->running.head; link; link = link->next)
        hp_pass_hold_state(pass, ((const Running *)link->data)->path);
    for (const GList *link = engine->running.head; link; link = link->next) {
        int32_t row = feed(pass, link->data);
        if (row >= 0)
            choices[n_choices++] = choice_of(link->data, row);
    }
    hp_pass_pad(pass);
    hp_head_run(engine, hp_forward(pass, choices, n_choices), choices, n_choices, NULL);
    for (size_t i = 0; i < n_choices; i++) {
        append(choices[i].owner, choices[i].token, choices[i].logp);
        advance(engine, choices[i].owner);
    }
    hp_phase_end(engine, HP_PHASE_GENERATE, start_us);
}

void hp_engine_submit(HpEngine *engine, HpGeneration *generation)
{
    g_assert(generation->n_prompt > 0);
    g_queue_push_tail(&engine->waiting, generation);
}

static bool is_busy(const HpEngine *engine)
{
    return engine->waiting.length + engine->running.length > 0;
}

HpGeneration *hp_engine_advance(HpEngine *engine)
{
    if (engine->finished.length == 0 && is_busy(engine)) {
        admit(engine);
        retire(engine);
        /* What finished without the model is returned first, so that the caller's next generation
         * can join the pass. */
        if (engine->finished.length == 0) {
            run_pass(engine);
            retire(engine);
        }
    }
    return g_queue_pop_head(&engine->finished);
}

HpGeneration *hp_engine_poll(HpEngine *engine)
{
    HpGeneration *finished = hp_engine_advance(engine);
    while (!finished && is_busy(engine))
        finished = hp_engine_advance(engine);
    return finished;
}

void hp_engine_generate(HpEngine *engine, HpGeneration *generations, size_t n)
{
    for (size_t i = n; i-- > 0;)
        hp_engine_submit(engine, &generations[i]);
    while (hp_engine_poll(engine))
        continue;
}
