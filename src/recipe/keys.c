#include "recipe/keys.h"

#include "agent/thought.h"
#include "chat/formats.h"
#include "chat/template.h"
#include "kernels/choose.h"
#include "learn/methods/table.h"

#include <pthread.h>

#define KEY(name, field) HP_KEY_NAMED(HpRecipe, field, name)
#define TEXT(name, field, type) HP_TEXT_KEY(HpRecipe, field, name, HP_KEY_##type)

#define MANY 1e6
#define MAX_SEED 4294967295.0

static const HpRecipeKey declared[] = {
    {HP_KEYS_BASE_MODEL,
     {TEXT("model", policy.model, MODEL),
      .help =
          "A Hugging Face model: its hub name or folder. Or a hosted one, URL#MODEL, which "
          "agentq can gather pairs from. With a run, it says where that run's model is now, and "
          "must be the same model."}},
    {HP_KEYS_WEIGHTS,
     {KEY("train", policy.train), "lora", "Train an adapter, or every weight.",
      .choice = hp_train_mode_name}},
    {HP_KEYS_WEIGHTS,
     {KEY("lora_rank", policy.lora_rank), "16", "The adapter's rank.", .min = 1, .max = 256}},
    {HP_KEYS_WEIGHTS,
     {KEY("lora_alpha", policy.lora_alpha), "32",
      "The adapter's output is scaled by lora_alpha / lora_rank.", .min = 1e-3, .max = 1e4}},

    {HP_KEYS_OWN_MODEL,
     {TEXT("adapter", policy.adapter, MODEL),
      .help = "A PEFT LoRA adapter to start from: its hub name or folder. It brings its own "
              "lora_rank and lora_alpha."}},
    {HP_KEYS_OWN_MODEL,
     {KEY("chat_format", policy.chat_format),
      .help = "A built-in chat template, to use in place of the model's own.",
      .choice = hp_chat_format_name}},
    {HP_KEYS_OWN_MODEL,
     {KEY("precision", policy.precision),
      .help = "How frozen weights are kept in memory. By default a run's own, or else auto, which "
              "takes int8 and then int4 only where bf16 doesn't fit.",
      .choice = hp_precision_name}},

    {HP_KEYS_TRAINING,
     {TEXT("from", from, PATH),
      .help = "RUN or RUN@STAGE: start from the weights of a finished run, or of a finished stage. "
              "The model's keys are then that run's."}},
    {HP_KEYS_TRAINING,
     {TEXT("logs", logs, PATH),
      .help = "A file of your agent's episodes, for a recipe that has no stages to start from."}},
    {HP_KEYS_TRAINING,
     {TEXT("teacher", teacher, TEACHER), "expert",
      .help = "Who demonstrates, reviews episodes and names actions: expert, self, a model, a run, "
              "URL#MODEL or none."}},
    {HP_KEYS_TRAINING,
     {KEY("max_teacher_calls", max_teacher_calls), "0",
      "The most reviews, actions and rankings that training may ask for; 0 for no limit.",
      .max = 1e12}},
    {HP_KEYS_TRAINING,
     {KEY("max_minutes", max_minutes), "0",
      "The time that training and validation may take; 0 for no limit. The step under way and a "
      "last validation are still finished.",
      .max = MANY}},
    {HP_KEYS_TRAINING,
     {KEY("teacher_errors", teacher_errors), "0",
      "The share of the teacher's reviews and advice that is made wrong on purpose, to test a "
      "method.",
      .max = 1}},
    {HP_KEYS_TRAINING,
     {KEY("seed", seed), "1", "Fixes the adapter's first weights and all of training.",
      .max = MAX_SEED}},
    {HP_KEYS_TRAINING,
     {KEY("validations", validations),
      .help = "The validations of every stage that names none. With 0 nothing is validated, and "
              "the run stands for its last weights."}},
    {HP_KEYS_TRAINING,
     {KEY("validation_tasks", validation_tasks), "32",
      "Tasks of the validation split that a validation plays at first. A close call takes up to "
      "eight times as many.",
      .min = 1, .max = MANY}},

    {HP_KEYS_PLAY,
     {TEXT("env", env, ENV),
      .help = "The environment, such as household, alfworld:PATH or agent:COMMAND."}},
    {HP_KEYS_PLAY,
     {TEXT("task_file", env_settings.task_file, PATH),
      .help = "The tasks of agent:COMMAND, as JSON lines that each have an id."}},
    {HP_KEYS_PLAY,
     {TEXT("other_models", env_settings.other_models, PROSE),
      .help = "URL#MODEL for each model that agent:COMMAND calls and that is not to be trained, "
              "with spaces between. Calls that name MODEL are passed on to URL."}},
    {HP_KEYS_PLAY,
     {KEY("replay", env_settings.replay), "false",
      .help = "Go back in your own environment or agent by repeating actions, if it offers no "
              "snapshots. Say so only where they have no real effects."}},
    {HP_KEYS_PLAY,
     {KEY("env_timeout_seconds", env_settings.timeout_seconds), "60",
      "The longest wait for an answer from an environment in another process.", .min = 0.01,
      .max = 86400}},
    {HP_KEYS_PLAY,
     {KEY("style", agent.style),
      .help = "What a reply is made of; by default action, or tools where the environment brings "
              "its own prompt.",
      .choice = hp_style_name}},
    {HP_KEYS_PLAY,
     {KEY("context", agent.context), "transcript", "What a prompt shows of earlier turns.",
      .choice = hp_context_name}},
    {HP_KEYS_PLAY,
     {KEY("window", agent.window), "5", "Earlier turns that the context window shows.",
      .max = MANY}},
    {HP_KEYS_PLAY,
     {KEY("max_turns", agent.max_turns), "0",
      "Turns in an episode; 0 takes the environment's limit.", .max = 1e4}},
    {HP_KEYS_PLAY,
     {KEY("max_reply_tokens", agent.max_reply_tokens), "0",
      "Tokens of freely written text in a reply; 0 takes 64, or 512 with tools.", .max = MANY}},
    {HP_KEYS_PLAY,
     {KEY("thinking", agent.thinking), "auto",
      "Start each reply with reasoning. With auto, only a model whose template always asks for it "
      "does.",
      .choice = hp_thinking_name}},
    {HP_KEYS_PLAY,
     {KEY("thinking_tokens", agent.thinking_tokens), "1024",
      "Tokens of reasoning, after which the thought is closed and the answer begins.", .min = 1,
      .max = MANY}},
    {HP_KEYS_PLAY,
     {KEY("max_context", policy.max_context), "0",
      "Tokens in a prompt and its reply; 0 takes the model's limit. An episode that outgrows it "
      "ends as truncated.",
      .max = 1e7}},
    {HP_KEYS_PLAY,
     {KEY("constrain", agent.constrain), "true",
      .help =
          "Decode along the actions that the environment lists, or the names and schemas of its "
          "tools."}},
    {HP_KEYS_PLAY,
     {KEY("list_actions", agent.list_actions), "false",
      .help = "Show those actions in the prompt."}},
    {HP_KEYS_PLAY,
     {KEY("temperature", agent.temperature), "1", "The temperature of training.", .min = 0.01,
      .max = 100}},

    {HP_KEYS_PLAY,
     {TEXT("judge", teacher_settings.judge, TEACHER),
      .help = "Who scores each episode in place of the environment: self, a model, a run or "
              "URL#MODEL; or none."}},
    {HP_KEYS_PLAY,
     {TEXT("rubric", teacher_settings.rubric_file, PROSE_FILE),
      .help =
          "A text file by which the judge scores from 0 to 1. Without one, it says won or lost."}},
    {HP_KEYS_PLAY,
     {TEXT("rubric_text", teacher_settings.rubric, PROSE),
      .help = "The rubric itself, which is what a run stores."}},
    {HP_KEYS_PLAY,
     {KEY("pass_score", teacher_settings.pass_score), "0.7",
      "The least score by the rubric that counts as a win.", .max = 1}},
    {HP_KEYS_PLAY,
     {TEXT("instructions", teacher_settings.instructions_file, PROSE_FILE),
      .help = "A text file of your own instructions to the teacher and the critic."}},
    {HP_KEYS_PLAY,
     {TEXT("instructions_text", teacher_settings.instructions, PROSE),
      .help = "The instructions themselves, which are what a run stores."}},

    {HP_KEYS_EVALUATION,
     {KEY("eval_split", eval_split), "test",
      .help = "The split that is evaluated. Tune on validation."}},
    {HP_KEYS_EVALUATION,
     {KEY("eval_tasks", eval_tasks), "200",
      "Tasks to play, or the whole split if it has fewer. With 0, a run evaluates nothing.",
      .max = MANY}},
    {HP_KEYS_EVALUATION,
     {KEY("eval_temperature", agent.eval_temperature), "0.4",
      "The temperature of evaluation; 0 takes the likeliest token.", .max = 100}},
    {HP_KEYS_EVALUATION,
     {KEY("eval_seed", eval_seed), "0",
      "Fixes the draws of evaluation. It is apart from seed, so that runs pair up.",
      .max = MAX_SEED}},

    {HP_KEYS_SEARCH,
     {TEXT("search.critic", search.critic, TEACHER), "self",
      .help =
          "Who puts a node's candidate actions in order: none, teacher (the run's), or anything "
          "that teacher may be. Where agentq or eval --search has the selection unsure, the "
          "default is none."}},
    {HP_KEYS_SEARCH,
     {KEY("search.proposals", search.proposals), "4", "Replies that are sampled at a node.",
      .min = 2, .max = 64}},
    {HP_KEYS_SEARCH,
     {KEY("search.rollouts", search.rollouts), "16", "Episodes that are played on a task.",
      .min = 1, .max = 1e4}},
    {HP_KEYS_SEARCH,
     {KEY("search.tokens", search.tokens), "0",
      "A task's budget of tokens, in place of rollouts; 0 for none.", .max = 1e8}},
    {HP_KEYS_SEARCH,
     {KEY("search.picks", search.picks), "0",
      "Most times that the critic is asked for a node's best action; 0 for no limit.", .max = 64}},
    {HP_KEYS_SEARCH,
     {KEY("search.exploration", search.exploration), "1", "The weight of exploration in UCB1.",
      .max = 1e3}},
    {HP_KEYS_SEARCH,
     {KEY("search.graded", search.graded), "false",
      .help = "Back up an episode's reward, in place of 1 for success."}},
    {HP_KEYS_SEARCH,
     {KEY("search.live_tasks", search.live_tasks), "16", "Most tasks under way at once.", .min = 1,
      .max = 1e4}},

    {HP_KEYS_MACHINE,
     {KEY("device", policy.device), "auto",
      "Where the model runs; auto takes a GPU if one can be used.", .choice = hp_device_name}},
    {HP_KEYS_MACHINE,
     {KEY("threads", policy.threads), "0", "Threads to use; 0 takes every core.", .max = 1024}},
    {HP_KEYS_MACHINE,
     {KEY("memory_mb", policy.memory_mb), "0",
      "The engine's memory budget in MiB; 0 works it out from the model.", .max = 1e8}},
    {HP_KEYS_MACHINE,
     {KEY("kernels", policy.kernels),
      .help = "portable, avx2, avx512f, avx512, amx, neon or cuda; by default "
              "$HAIRPIN_KERNELS, or the best that the device has. "
              "It changes rounding, so a run keeps its own."}},
    {HP_KEYS_MACHINE,
     {KEY("chunk_tokens", policy.chunk_tokens), "0",
      "Most tokens in one pass through the model; 0 follows the budget. It changes the rounding of "
      "gradients, so a run keeps its own.",
      .max = MANY}},
    {HP_KEYS_MACHINE,
     {KEY("teacher_precision", teacher_precision),
      .help = "The precision of a local model that teaches or judges; by default auto. A run keeps "
              "what that chose. A teacher that is a run has its own.",
      .choice = hp_precision_name}},
    {HP_KEYS_MACHINE,
     {KEY("live_episodes", agent.live_episodes), "64", "Most episodes under way at once.", .min = 1,
      .max = 1e4}},
    {HP_KEYS_MACHINE,
     {KEY("checkpoint_seconds", checkpoint_seconds), "60",
      "Training time between checkpoints; 0 saves after every step.", .max = MANY}},

    {HP_KEYS_HOSTED,
     {KEY("hosted.budget_tokens", hosted.budget_tokens), "5000000",
      "Stop once hosted models have used this many tokens, over all of a run; 0 for no limit.",
      .max = 1e12}},
    {HP_KEYS_HOSTED,
     {KEY("hosted.max_tokens", hosted.max_tokens), "4096",
      "Tokens in one reply, reasoning included.", .min = 1, .max = MANY}},
    {HP_KEYS_HOSTED,
     {KEY("hosted.concurrency", hosted.concurrency), "8",
      "Requests under way at once to one model.", .min = 1, .max = 512}},
    {HP_KEYS_HOSTED,
     {KEY("hosted.timeout_seconds", hosted.timeout_seconds), "300",
      "The longest wait for one reply.", .min = 0.01, .max = 86400}},
    {HP_KEYS_HOSTED,
     {KEY("hosted.retries", hosted.retries), "5", "Further tries at a request that failed.",
      .max = 100}},

    {HP_KEYS_STAGE,
     {"method", HP_KEY_TEXT, .help = "How the stage learns.", .choice = hp_method_name}},
};

static GArray *all; /* HpRecipeKey: those, and then the keys that learn/ declares */

/* Two methods may each declare a key of one name, with a meaning of its own. */
static bool is_same_declaration(const HpKey *a, const HpKey *b)
{
    return g_str_equal(a->name, b->name) && g_str_equal(a->help, b->help);
}

static void add_stage_keys(const HpKey *table)
{
    HpRecipeKey row = {.group = HP_KEYS_STAGE};
    for (size_t i = 0; hp_keys_at(table, i, &row.key); i++) {
        bool is_listed = false;
        for (size_t j = 0; j < all->len; j++)
            is_listed |= is_same_declaration(&g_array_index(all, HpRecipeKey, j).key, &row.key);
        if (!is_listed)
            g_array_append_val(all, row);
    }
}

static void list_all(void)
{
    all = g_array_new(FALSE, FALSE, sizeof(HpRecipeKey));
    g_array_append_vals(all, declared, G_N_ELEMENTS(declared));
    add_stage_keys(hp_stage_keys);
    add_stage_keys(hp_data_keys);
    for (size_t i = 0; hp_method_at(i); i++)
        add_stage_keys(hp_method_at(i)->keys);
}

const HpRecipeKey *hp_recipe_key_at(size_t index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_all);
    return index < all->len ? &g_array_index(all, HpRecipeKey, index) : NULL;
}

const HpRecipeKey *hp_recipe_key_find(unsigned groups, const char *name)
{
    const HpRecipeKey *row = NULL;
    for (size_t i = 0; (row = hp_recipe_key_at(i)); i++)
        if ((row->group & groups) && g_str_equal(row->key.name, name))
            break;
    return row;
}

const HpKey *hp_setting_find_key(const char *setting)
{
    const HpRecipeKey *row = g_str_has_prefix(setting, "stages.")
                                 ? hp_recipe_key_find(HP_KEYS_STAGE, strrchr(setting, '.') + 1)
                                 : hp_recipe_key_find(HP_KEYS_RUN, setting);
    return row ? &row->key : NULL;
}

char *hp_recipe_key_meaning_dup(const HpRecipeKey *row)
{
    g_autoptr(GString) users = g_string_new(NULL);
    g_autoptr(GString) defaults = g_string_new(NULL);
    bool all_have_it = true;
    for (size_t i = 0; row->group == HP_KEYS_STAGE && hp_method_at(i); i++) {
        const HpMethod *method = hp_method_at(i);
        HpKey own;
        if (!hp_method_find_key(method, row->key.name, &own) ||
            !is_same_declaration(&own, &row->key)) {
            all_have_it = false;
            continue;
        }
        g_string_append_printf(users, "%s%s", users->len ? ", " : "", method->name);
        if (g_strcmp0(own.default_text, row->key.default_text) != 0)
            g_string_append_printf(defaults, " With %s the default is %s.", method->name,
                                   own.default_text);
    }
    if (all_have_it || users->len == 0)
        return g_strconcat(row->key.help, defaults->str, NULL);
    return g_strdup_printf("%s For %s.%s", row->key.help, users->str, defaults->str);
}

const char *hp_key_group_title(HpKeyGroup group)
{
    static const char *const titles[] = {
        "Trained weights", "The run",       "The agent", "Evaluation",     "Tree search",
        "The machine",     "Hosted models", "A stage",   "Your own model", "The model"};
    return titles[g_bit_nth_lsf(group, -1)];
}
