/* Times the rendering and tokenising of one long episode's prompts, beside the backward pass over
 * its turns. A step also samples and scores them, so the true share is smaller. Both are in CPU
 * time. */
#include "agent/conversation.h"
#include "agent/prompt.h"
#include "agent/script.h"
#include "cli/command.h"
#include "measure.h"
#include "run/policy.h"

/* Short turns are the worst case, since they give the model the least to do. */
static json_t *conversation_new(size_t n_turns)
{
    json_t *messages = json_pack("[o]", hp_json_message_new("user", "Find my order."));
    for (size_t i = 0; i < n_turns; i++) {
        json_array_append_new(messages, json_pack("{s:s, s:s, s:[{s:s, s:{s:s, s:{s:I}}}]}", "role",
                                                  "assistant", "content", "", "tool_calls", "type",
                                                  "function", "function", "name", "look_up",
                                                  "arguments", "order", (json_int_t)i));
        json_array_append_new(messages, json_pack("{s:s, s:o}", "role", "tool", "content",
                                                  json_sprintf("No order %zu.", i)));
    }
    return messages;
}

static HpTree *script_calls(const HpAgent *agent, size_t n_turns)
{
    g_autoptr(json_t) messages = conversation_new(n_turns);
    g_autoptr(json_t) tools =
        json_pack("[{s:s, s:{s:s}}]", "type", "function", "function", "name", "look_up");
    HpTree *tree = hp_tree_new(NULL, "", hp_random_seed(1));
    HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION);
    size_t next = 0;
    tree->root->observation = hp_observation_dup(messages, &next, tools);
    while (next < json_array_size(messages)) {
        HpTurn *turn = hp_script_message(agent, episode, json_array_get(messages, next++));
        g_assert(turn);
        hp_turn_keep(turn, hp_observation_dup(messages, &next, NULL));
    }
    return tree;
}

static HpTree *script_actions(const HpAgent *agent, size_t n_turns)
{
    const char *task = hp_env_get_tasks(agent->env, "train", NULL, NULL)[0];
    HpTree *tree = hp_tree_new(agent->env, task, hp_random_seed(1));
    HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION);
    g_autoptr(HpEnvState) state = hp_turn_restore(tree->root, NULL);
    for (size_t i = 0; i < n_turns; i++)
        hp_turn_play(hp_script_turn(agent, episode, "look"), state, false);
    return tree;
}

static float unit_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                           G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return -1;
}

static json_t *measure(const HpAgent *agent, size_t n_turns)
{
    double start = cpu_seconds();
    g_autoptr(HpTree) tree = (agent->env ? script_actions : script_calls)(agent, n_turns);
    const GPtrArray *turns = ((const HpEpisode *)tree->episodes->pdata[0])->turns;
    g_autofree HpSequence *sequences = g_new(HpSequence, turns->len);
    for (guint i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        g_array_unref(hp_prompt_new(agent, turn->parent, NULL)); /* a batch checks each prompt */
        sequences[i] = hp_reply_sequence(turn->reply, turn->prompt, 1, NULL);
    }
    double prompted = cpu_seconds();
    hp_engine_backward(agent->engine, sequences, turns->len, unit_gradient, NULL);
    double end = cpu_seconds();
    return json_pack("{ss si sI sf sf sf}", "style", agent->settings.style, "turns", turns->len,
                     "tokens", (json_int_t)sequences[turns->len - 1].n_prompt, "prompt_seconds",
                     prompted - start, "backward_seconds", end - prompted, "share",
                     (prompted - start) / (end - start));
}

int main(int argc, char **argv)
{
    size_t n_turns = argc == 3 ? g_ascii_strtoull(argv[2], NULL, 10) : 0;
    if (n_turns == 0) {
        fprintf(stderr, "usage: %s MODEL TURNS\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    HpPolicySettings settings = {argv[1], .train = "lora", .lora_rank = 16, .lora_alpha = 32,
                                 .threads = 1};
    g_autoptr(HpPolicy) policy =
        hp_policy_open(&settings, (HpOrigin){0}, 0, (HpProgress){0}, &error);
    g_autoptr(HpEnv) household = policy ? hp_env_open("household", &error) : NULL;
    if (!household)
        return report_error(error);
    const HpEnv *envs[] = {household, NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(envs); i++) {
        HpAgentSettings how = {.context = "transcript", .live_episodes = 1};
        g_autoptr(HpAgent) agent = hp_agent_new(policy->engine, policy->model, envs[i], &how, NULL);
        hp_print_json_take(measure(agent, n_turns));
    }
    return 0;
}
