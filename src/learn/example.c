#include "learn/example.h"

#include "agent/conversation.h"
#include "agent/script.h"
#include "chat/calls.h"

#include <string.h>

void hp_example_clear(HpExample *example)
{
    json_decref(example->tools);
    for (HpSide side = 0; side < HP_N_SIDES; side++)
        json_decref(example->sides[side]);
}

void hp_example_of_conversation(const HpLogEntry *entry, HpExample *example)
{
    example->tools = json_incref(entry->tools);
    example->sides[HP_CHOSEN] = json_incref(entry->messages);
}

static bool are_alike(const json_t *message, const json_t *other)
{
    return hp_message_hash(message) == hp_message_hash(other) &&
           g_strcmp0(hp_json_get_string(message, HP_REASONING),
                     hp_json_get_string(other, HP_REASONING)) == 0;
}

void hp_example_of_preference(const HpLogEntry *entry, HpExample *example)
{
    hp_example_of_conversation(entry, example);
    example->sides[HP_REJECTED] = json_incref(entry->rejected);
    size_t n = 0, most = MIN(json_array_size(entry->messages), json_array_size(entry->rejected));
    while (n < most &&
           are_alike(json_array_get(entry->messages, n), json_array_get(entry->rejected, n)))
        n++;
    example->n_given[HP_CHOSEN] = example->n_given[HP_REJECTED] = n;
}

void hp_example_of_trials(const HpLogEntry *won, const HpLogEntry *lost,
                          const HpDivergence *divergence, HpExample *example)
{
    hp_example_of_conversation(won, example);
    example->sides[HP_REJECTED] = json_incref(lost->messages);
    example->n_given[HP_CHOSEN] = divergence->won_at;
    example->n_given[HP_REJECTED] = divergence->lost_at;
}

double hp_example_get_weight(const HpExample *example, HpSide side, size_t index)
{
    const json_t *message = json_array_get(example->sides[side], index);
    if (index < example->n_given[side] || !hp_message_is(message, "assistant"))
        return 0;
    return json_object_get(message, "weight") ? hp_json_get_number(message, "weight") : 1;
}

/* The messages up to and with the last that is trained. */
static size_t count_needed(const HpExample *example, HpSide side)
{
    size_t n = json_array_size(example->sides[side]);
    while (n > 0 && hp_example_get_weight(example, side, n - 1) == 0)
        n--;
    return n;
}

bool hp_example_is_useful(const HpExample *example)
{
    return count_needed(example, HP_CHOSEN) > 0 &&
           (!example->sides[HP_REJECTED] || count_needed(example, HP_REJECTED) > 0);
}

uint64_t hp_example_hash(const HpExample *example)
{
    g_autofree char *tools = hp_json_spaced_dup(example->tools);
    HpRandom hash = hp_random_fork_text(hp_random_seed(0), tools);
    for (HpSide side = 0; side < HP_N_SIDES; side++) {
        for (size_t i = 0; i < json_array_size(example->sides[side]); i++) {
            double weight = hp_example_get_weight(example, side, i);
            hash = hp_random_fork(hash, hp_message_hash(json_array_get(example->sides[side], i)));
            hash = hp_random_fork(hash, g_double_hash(&weight));
        }
    }
    return hash.key;
}

uint64_t hp_example_hash_long_prompt(const HpExample *example)
{
    enum { LONG_BYTES = 2048 }; /* about 500 tokens */
    g_autofree char *tools = hp_json_spaced_dup(example->tools);
    const json_t *first = json_array_get(example->sides[HP_CHOSEN], 0);
    const char *system = hp_message_is(first, "system") ? hp_message_get_content(first) : "";
    if (strlen(tools) + strlen(system) < LONG_BYTES)
        return 0;
    return hp_random_fork_text(hp_random_fork_text(hp_random_seed(0), tools), system).key | 1;
}

/* Some templates have no prompt for a reply that they show as history, such as a greeting before
 * the user's first message. No server could ask for that reply, so it is kept only as history. */
static HpLoggedTurn script_turn(const HpAgent *agent, HpEpisode *episode, json_t *message,
                                double weight)
{
    HpTurn *turn = hp_script_message(agent, episode, message);
    if (turn || episode->end != HP_END_ERROR)
        return (HpLoggedTurn){turn, weight};
    episode->end = HP_END_OPEN;
    g_clear_pointer(&episode->error, g_free);
    turn = hp_turn_new_of_text(episode, hp_message_get_content(message), NULL);
    turn->message = json_incref(message);
    return (HpLoggedTurn){turn, 0};
}

GArray *hp_example_script(const HpExample *example, HpSide side, const HpAgent *agent,
                          HpRandom random, GPtrArray *trees)
{
    const json_t *messages = example->sides[side];
    HpTree *tree = hp_tree_new(NULL, "", random);
    g_ptr_array_add(trees, tree);
    size_t next = 0, n_needed = count_needed(example, side);
    tree->root->observation = hp_observation_dup(messages, &next, example->tools);
    HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION);
    GArray *trained = g_array_new(FALSE, FALSE, sizeof(HpLoggedTurn));
    while (next < n_needed) {
        HpLoggedTurn logged = script_turn(agent, episode, json_array_get(messages, next),
                                          hp_example_get_weight(example, side, next));
        if (!logged.turn)
            break;
        next++;
        hp_turn_keep(logged.turn, hp_observation_dup(messages, &next, NULL));
        if (logged.weight > 0)
            g_array_append_val(trained, logged);
    }
    return trained;
}
