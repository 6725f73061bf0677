#include "learn/example.h"

#include "agent/conversation.h"
#include "agent/draft.h"
#include "base/calls.h"

void hp_example_clear(HpExample *example)
{
    json_decref(example->tools);
    for (HpSide side = 0; side < HP_N_SIDES; side++)
        json_decref(example->sides[side]);
}

bool hp_example_read_log(const json_t *line, HpExample *example, GError **error)
{
    example->sides[HP_CHOSEN] = hp_messages_read(json_object_get(line, "messages"), error);
    if (example->sides[HP_CHOSEN])
        example->tools = hp_tools_read(json_object_get(line, "tools"), error);
    return example->tools;
}

/* A string stands for one message of that role. */
static json_t *field_read(const json_t *line, const char *key, const char *role, GError **error)
{
    const json_t *value = json_object_get(line, key);
    if (json_is_string(value))
        return json_pack("[o]", hp_json_message_new(role, json_string_value(value)));
    if (!json_is_array(value)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "expected \"%s\": a list of messages, or a string", key);
        return NULL;
    }
    json_t *messages = hp_messages_read(value, error);
    if (!messages)
        g_prefix_error(error, "in \"%s\", ", key);
    return messages;
}

static uint64_t hash_message(const json_t *message)
{
    g_autofree char *text = hp_reply_text_dup(message);
    HpRandom role = hp_random_fork_text(hp_random_seed(0), hp_json_get_string(message, "role"));
    return hp_random_fork_text(role, text).key;
}

bool hp_example_read_preference(const json_t *line, HpExample *example, GError **error)
{
    static const char *const keys[HP_N_SIDES] = {"chosen", "rejected"};
    json_t **sides = example->sides;
    for (HpSide side = 0; side < HP_N_SIDES; side++) {
        sides[side] = field_read(line, keys[side], "assistant", error);
        if (!sides[side])
            return false;
    }
    /* Whole conversations often come with their question once more, as "prompt". */
    bool are_whole = !hp_message_is(json_array_get(sides[HP_CHOSEN], 0), "assistant") &&
                     !json_is_array(json_object_get(line, "prompt"));
    g_autoptr(json_t) prompt = are_whole ? json_array() : field_read(line, "prompt", "user", error);
    if (!prompt)
        return false;
    for (HpSide side = 0; side < HP_N_SIDES; side++) {
        g_autoptr(json_t) rest = sides[side];
        sides[side] = json_copy(prompt);
        json_array_extend(sides[side], rest);
    }
    size_t n = MIN(json_array_size(sides[HP_CHOSEN]), json_array_size(sides[HP_REJECTED]));
    while (example->n_given < n &&
           hash_message(json_array_get(sides[HP_CHOSEN], example->n_given)) ==
               hash_message(json_array_get(sides[HP_REJECTED], example->n_given)))
        example->n_given++;
    example->tools = hp_tools_read(json_object_get(line, "tools"), error);
    return example->tools;
}

static double weight_at(const HpExample *example, HpSide side, size_t index)
{
    const json_t *message = json_array_get(example->sides[side], index);
    if (index < example->n_given || !hp_message_is(message, "assistant"))
        return 0;
    return json_object_get(message, "weight") ? hp_json_get_number(message, "weight") : 1;
}

/* The messages up to and with the last that is trained. */
static size_t count_needed(const HpExample *example, HpSide side)
{
    size_t n = json_array_size(example->sides[side]);
    while (n > 0 && weight_at(example, side, n - 1) == 0)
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
            double weight = weight_at(example, side, i);
            hash = hp_random_fork(hash, hash_message(json_array_get(example->sides[side], i)));
            hash = hp_random_fork(hash, g_double_hash(&weight));
        }
    }
    return hash.key;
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
        g_autofree char *action = hp_reply_text_dup(json_array_get(messages, next));
        HpLoggedTurn logged = {hp_script_turn(agent, episode, action),
                               weight_at(example, side, next)};
        if (!logged.turn)
            break;
        next++;
        hp_turn_keep(logged.turn, hp_observation_dup(messages, &next, NULL));
        if (logged.weight > 0)
            g_array_append_val(trained, logged);
    }
    return trained;
}
