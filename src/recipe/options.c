#include "recipe/options.h"

#include "kernels/choose.h"

#include "chat/template.h"

#include <stddef.h>

#define TYPE_OF(field)                                                                             \
    _Generic((field), const char *: HP_OPTION_TEXT, size_t: HP_OPTION_COUNT,                       \
             double: HP_OPTION_REAL, bool: HP_OPTION_SWITCH)
#define FIELD(type, field) TYPE_OF(((type *)NULL)->field), offsetof(type, field)
#define RUN(group, name, field) HP_KEYS_##group, FIELD(HpRecipe, field), name
#define STAGE(name, field) HP_KEYS_STAGE, FIELD(HpStageSettings, field), name

#define MANY 1e6
#define MAX_SEED 4294967295.0
#define REWARDED "grpo, gigpo, pivotopd"
#define ONLINE REWARDED ", opd, opsd"

static const char *hint_source_name(size_t index)
{
    static const char *const names[] = {"teacher", "shuffled"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static const char *pivots_name(size_t index)
{
    static const char *const names[] = {"teacher", "random", "last"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static const char *scorer_name(size_t index)
{
    static const char *const names[] = {"self", "teacher"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static const char *demonstrator_name(size_t index)
{
    static const char *const names[] = {"teacher", "expert"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static const char *selection_name(size_t index)
{
    static const char *const names[] = {"unsure", "ucb"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static const HpOption options[] = {
    {RUN(BASE_MODEL, "model", policy.model),
     .help = "A Hugging Face model: its hub name or folder. Or a hosted one, URL#MODEL, which "
             "agentq can gather pairs from. With a run, it says where that run's model is now, and "
             "must be the same model."},
    {RUN(WEIGHTS, "train", policy.train), "lora", "Train an adapter, or every weight.",
     .choice = hp_train_mode_name},
    {RUN(WEIGHTS, "lora_rank", policy.lora_rank), "16", "The adapter's rank.", .min = 1,
     .max = 256},
    {RUN(WEIGHTS, "lora_alpha", policy.lora_alpha), "32",
     "The adapter's output is scaled by lora_alpha / lora_rank.", .min = 1e-3, .max = 1e4},

    {RUN(OWN_MODEL, "adapter", policy.adapter),
     .help = "A PEFT LoRA adapter to start from: its hub name or folder. It brings its own "
             "lora_rank and lora_alpha."},
    {RUN(OWN_MODEL, "chat_format", policy.chat_format),
     .help = "The chat format to use, where the model's template isn't recognised.",
     .choice = hp_chat_format_name},

    {RUN(TRAINING, "from", from),
     .help = "RUN or RUN@STAGE: start from the weights of a finished run, or of a finished stage. "
             "The model's keys are then that run's."},
    {RUN(TRAINING, "logs", logs),
     .help = "A file of your agent's episodes, for a recipe that has no stages to start from."},
    {RUN(TRAINING, "teacher", teacher), "expert",
     .help = "Who demonstrates, reviews episodes and names actions: expert, self, a model, a run, "
             "URL#MODEL or none."},
    {RUN(TRAINING, "max_teacher_calls", max_teacher_calls), "0",
     "The most reviews, actions and rankings that training may ask for; 0 for no limit.",
     .max = 1e12},
    {RUN(TRAINING, "max_minutes", max_minutes), "0",
     "The time that training and validation may take; 0 for no limit. The step under way and a "
     "last validation are still finished.",
     .max = MANY},
    {RUN(TRAINING, "teacher_errors", teacher_errors), "0",
     "The share of the teacher's reviews and advice that is made wrong on purpose, to test a "
     "method.",
     .max = 1},
    {RUN(TRAINING, "seed", seed), "1", "Fixes the adapter's first weights and all of training.",
     .max = MAX_SEED},
    {RUN(TRAINING, "validations", validations),
     .help = "The validations of every stage that names none. With 0 nothing is validated, and "
             "the run stands for its last weights."},
    {RUN(TRAINING, "validation_tasks", validation_tasks), "32",
     "Tasks of the validation split that a validation plays at first. A close call takes up to "
     "eight times as many.",
     .min = 1, .max = MANY},

    {RUN(PLAY, "env", env), .help = "The environment, such as household or alfworld:PATH."},
    {RUN(PLAY, "replay", env_settings.replay), "false",
     .help = "Go back in your own environment by repeating actions, if it offers no snapshots. "
             "Say so only where they have no real effects."},
    {RUN(PLAY, "env_timeout_seconds", env_settings.timeout_seconds), "60",
     "The longest wait for an answer from an environment in another process.", .min = 0.01,
     .max = 86400},
    {RUN(PLAY, "style", agent.style),
     .help = "What a reply is made of; by default action, or tools where the environment brings "
             "its own prompt.",
     .choice = hp_style_name},
    {RUN(PLAY, "context", agent.context), "transcript", "What a prompt shows of earlier turns.",
     .choice = hp_context_name},
    {RUN(PLAY, "window", agent.window), "5", "Earlier turns that the context window shows.",
     .max = MANY},
    {RUN(PLAY, "max_turns", agent.max_turns), "0",
     "Turns in an episode; 0 takes the environment's limit.", .max = 1e4},
    {RUN(PLAY, "max_reply_tokens", agent.max_reply_tokens), "0",
     "Tokens of freely written text in a reply; 0 takes 64, or 512 with tools.", .max = MANY},
    {RUN(PLAY, "max_context", policy.max_context), "0",
     "Tokens in a prompt and its reply; 0 takes the model's limit. An episode that outgrows it "
     "ends as truncated.",
     .max = 1e7},
    {RUN(PLAY, "constrain", agent.constrain), "true",
     .help = "Decode along the actions that the environment lists, or the names and schemas of its "
             "tools."},
    {RUN(PLAY, "list_actions", agent.list_actions), "false",
     .help = "Show those actions in the prompt."},
    {RUN(PLAY, "temperature", agent.temperature), "1", "The temperature of training.", .min = 0.01,
     .max = 100},

    {RUN(PLAY, "judge", standards.judge),
     .help = "Who scores each episode in place of the environment: self, a model, a run or "
             "URL#MODEL; or none."},
    {RUN(PLAY, "rubric", standards.rubric_file),
     .help =
         "A text file by which the judge scores from 0 to 1. Without one, it says won or lost."},
    {RUN(PLAY, "rubric_text", standards.rubric),
     .help = "The rubric itself, which is what a run stores."},
    {RUN(PLAY, "pass_score", standards.pass_score), "0.7",
     "The least score by the rubric that counts as a win.", .max = 1},
    {RUN(PLAY, "instructions", standards.instructions_file),
     .help = "A text file of your own instructions to the teacher and the critic."},
    {RUN(PLAY, "instructions_text", standards.instructions),
     .help = "The instructions themselves, which are what a run stores."},

    {RUN(EVALUATION, "eval_split", eval_split), "test",
     .help = "The split that is evaluated. Tune on validation."},
    {RUN(EVALUATION, "eval_tasks", eval_tasks), "200",
     "Tasks to play, or the whole split if it has fewer. With 0, a run evaluates nothing.",
     .max = MANY},
    {RUN(EVALUATION, "eval_temperature", agent.eval_temperature), "0.4",
     "The temperature of evaluation; 0 takes the likeliest token.", .max = 100},
    {RUN(EVALUATION, "eval_seed", eval_seed), "0",
     "Fixes the draws of evaluation. It is apart from seed, so that runs pair up.",
     .max = MAX_SEED},

    {RUN(SEARCH, "search.critic", search.critic), "self",
     .help = "Who puts a node's candidate actions in order: none, teacher (the run's), or anything "
             "that teacher may be. In a run that trains by agentq with selection unsure, the "
             "default is none."},
    {RUN(SEARCH, "search.proposals", search.proposals), "4", "Replies that are sampled at a node.",
     .min = 2, .max = 64},
    {RUN(SEARCH, "search.rollouts", search.rollouts), "16", "Episodes that are played on a task.",
     .min = 1, .max = 1e4},
    {RUN(SEARCH, "search.tokens", search.tokens), "0",
     "A task's budget of tokens, in place of rollouts; 0 for none.", .max = 1e8},
    {RUN(SEARCH, "search.picks", search.picks), "0",
     "Most times that the critic is asked for a node's best action; 0 for no limit.", .max = 64},
    {RUN(SEARCH, "search.exploration", search.exploration), "1",
     "The weight of exploration in UCB1.", .max = 1e3},
    {RUN(SEARCH, "search.graded", search.graded), "false",
     .help = "Back up an episode's reward, in place of 1 for success."},
    {RUN(SEARCH, "search.live_tasks", search.live_tasks), "8", "Most tasks under way at once.",
     .min = 1, .max = 1e4},

    {RUN(MACHINE, "device", policy.device), "auto",
     "Where the model runs; auto takes a GPU if one can be used.", .choice = hp_device_name},
    {RUN(MACHINE, "threads", policy.threads), "0", "Threads to use; 0 takes every core.",
     .max = 1024},
    {RUN(MACHINE, "memory_mb", policy.memory_mb), "0",
     "The engine's memory budget in MiB; 0 works it out from the model.", .max = 1e8},
    {RUN(MACHINE, "kernels", policy.kernels),
     .help = "portable, avx2, avx512f, avx512, neon or cuda; by default "
             "$HAIRPIN_KERNELS, or the best that the device has. "
             "It changes rounding, so a run keeps its own."},
    {RUN(MACHINE, "chunk_tokens", policy.chunk_tokens), "0",
     "Most tokens in one pass through the model; 0 follows the budget. It changes the rounding of "
     "gradients, so a run keeps its own.",
     .max = MANY},
    {RUN(MACHINE, "live_episodes", agent.live_episodes), "64", "Most episodes under way at once.",
     .min = 1, .max = 1e4},
    {RUN(MACHINE, "checkpoint_seconds", checkpoint_seconds), "60",
     "Training time between checkpoints; 0 saves after every step.", .max = MANY},

    {RUN(HOSTED, "hosted.budget_tokens", hosted.budget_tokens), "5000000",
     "Stop once hosted models have used this many tokens, over all of a run; 0 for no limit.",
     .max = 1e12},
    {RUN(HOSTED, "hosted.max_tokens", hosted.max_tokens), "4096",
     "Tokens in one reply, reasoning included.", .min = 1, .max = MANY},
    {RUN(HOSTED, "hosted.concurrency", hosted.concurrency), "8",
     "Requests under way at once to one model.", .min = 1, .max = 512},
    {RUN(HOSTED, "hosted.timeout_seconds", hosted.timeout_seconds), "300",
     "The longest wait for one reply.", .min = 0.01, .max = 86400},
    {RUN(HOSTED, "hosted.retries", hosted.retries), "5", "Further tries at a request that failed.",
     .max = 100},

    {STAGE("method", method), .help = "How the stage learns.", .choice = hp_method_name},
    {STAGE("steps", steps), "0",
     "Iterations, each of which plays and then learns. With 0 and no other length, the stage goes "
     "on until validation stops improving, for 320 at most.",
     .max = MANY},
    {STAGE("stop_early", stop_early), "false",
     .help = "End the stage once validation stops improving. It is true by default in a stage "
             "that names no length."},
    {STAGE("budget_tokens", budget_tokens), "0",
     "End the stage with the step that brings its computed tokens to this many, unless the steps "
     "or episodes that it names run out first; 0 for no budget.",
     .max = 1e15},
    {STAGE("updates", updates), "1", "Mini-batches in a step, each one optimiser update.", .min = 1,
     .max = 1e4, .tuned = {{"pivotq", "2"}, {"pivotopd", "2"}, {"agentq", "2"}}},
    {STAGE("patience", patience), "5",
     "Stop after this many steps in a row that teach nothing; 0 never does.", .max = MANY},
    {STAGE("validations", validations),
     .help = "Validations, evenly spaced by steps or budget, the last at the stage's end. By "
             "default one for every 20 steps, from 1 to 16.",
     .max = 1000},
    {STAGE("lr", optimiser.lr), "0",
     "The peak learning rate; 0 takes the method's own, or a tenth of that with train=full.",
     .max = 1},
    {STAGE("warmup", optimiser.warmup), "0.1", "The share of the steps over which the rate rises.",
     .max = 1},
    {STAGE("decay", optimiser.decay), "0.9", "The share of the rate that a cosine then takes away.",
     .max = 1},
    {STAGE("beta1", optimiser.beta1), "0.9", "AdamW's decay of the mean gradient.", .max = 0.9999},
    {STAGE("beta2", optimiser.beta2), "0.99", "AdamW's decay of the mean squared gradient.",
     .max = 0.9999},
    {STAGE("epsilon", optimiser.epsilon), "1e-8", "AdamW's guard against dividing by zero.",
     .min = 1e-20, .max = 1},
    {STAGE("weight_decay", optimiser.weight_decay), "0", "AdamW's weight decay.", .max = 1},
    {STAGE("grad_clip", optimiser.grad_clip), "1", "The largest norm of a gradient; 0 for any.",
     .max = MANY},
    {STAGE("data", data),
     .help = "A log to learn from in place of the environment: conversations or preferences, "
             "as JSON lines or a JSON list.",
     .methods = "sft, dpo"},
    {STAGE("tools", tools),
     .help = "A JSON file with the list of tools, for lines of the data that have none.",
     .methods = "sft, dpo"},
    {STAGE("min_reward", min_reward),
     .help =
         "The least reward of a won episode, in the data or among demonstrations. By default its "
         "success says so, or else in a log its reward, if all are 0 or 1.",
     .methods = "sft, dpo"},
    {STAGE("epochs", epochs), "1",
     "Passes over the data, unless steps is set. A stage that names no length takes up to 3.",
     .min = 1e-6, .max = 1e3, .methods = "sft, dpo"},
    {STAGE("held_out", held_out), "0.05",
     "The share of the data, up to 200 lines, that measures the loss and is not trained on.",
     .max = 0.5, .methods = "sft, dpo"},
    {STAGE("demonstrator", demonstrator), "teacher",
     "Who plays the demonstrations: the run's teacher, or the environment's expert whoever that "
     "is.",
     .choice = demonstrator_name, .methods = "sft"},
    {STAGE("episodes", episodes), "200",
     "Demonstrations, spread over the steps. A stage that names no length takes up to 1,280.",
     .min = 1, .max = MANY, .methods = "sft"},
    {STAGE("hinted", hinted), "0",
     "Examples that obey a random hint, on average for each turn. Where pivotopd follows, the "
     "default is 0.5.",
     .max = 16, .methods = "sft"},
    {STAGE("noise", noise), "0",
     "The chance that a turn plays a random action, which is not trained.", .max = 1,
     .methods = "sft"},
    {STAGE("tasks", tasks), "8", "Tasks, or lines of data, in a step.", .min = 1, .max = 1e4,
     .methods = ONLINE ", sft, dagger, rft, dpo, agentq, pivotq"},
    {STAGE("group", group), "4", "Attempts at each task.", .min = 1, .max = 1024,
     .methods = ONLINE ", dagger, rft, dpo, pivotq", .tuned = {{"pivotq", "1"}, {"pivotopd", "1"}}},
    {STAGE("normalise", normalise), "true", "Divide advantages by their group's deviation.",
     .methods = REWARDED},
    {STAGE("clip", clip), "0.2", "How far a token's probability ratio may move from 1.", .max = 100,
     .methods = ONLINE},
    {STAGE("kl_weight", kl_weight), "0",
     "The weight of the penalty for leaving the stage's first weights.", .max = 1e3,
     .methods = ONLINE},
    {STAGE("demonstrate", demonstrate), "true", "The teacher also plays each task once itself.",
     .methods = "dagger"},
    {STAGE("discount", discount), "0.95",
     "What a reward is worth a turn earlier, or a win that takes a turn longer.", .max = 1,
     .methods = "gigpo, agentq, pivotq", .tuned = {{"agentq", "0.9"}, {"pivotq", "0.9"}}},
    {STAGE("w_turn", w_turn), "1", "The weight of a turn's advantage beside its episode's.",
     .max = 1e3, .methods = "gigpo"},
    {STAGE("pivots", pivots), "teacher",
     "Which turns get hints: those that the teacher names; as many at random, as a control; or the "
     "last of one lost episode in each group.",
     .choice = pivots_name, .methods = "pivotopd"},
    {STAGE("candidates", candidates), "1", "Turns that the teacher may name in an episode.",
     .min = 1, .max = 1e4, .methods = "pivotopd, pivotq"},
    {STAGE("recovery_turns", recovery_turns), "8", "Hinted turns after a pivotal one.", .max = 1e4,
     .methods = "pivotopd"},
    {STAGE("max_recoveries", max_recoveries), "64", "Pivotal turns that a step recovers from.",
     .max = MANY, .methods = "pivotopd"},
    {STAGE("w_rl", w_rl), "1", "The weight of the rewards' advantage.", .max = 1e3,
     .methods = "pivotopd"},
    {STAGE("w_opd", w_opd), "0", "The weight of opd's advantage, on every turn.", .max = 1e3,
     .methods = "pivotopd"},
    {STAGE("scorer", scorer), "self", "Who scores a pivotal turn under its hint.",
     .choice = scorer_name, .methods = "pivotopd"},
    {STAGE("w_prev", w_prev), "0.1", "The weight of prevention, on pivotal turns.", .max = 1e3,
     .methods = "pivotopd"},
    {STAGE("w_traj", w_traj), "0", "The weight of the teacher's lesson, on every turn.", .max = 1e3,
     .methods = "pivotopd"},
    {STAGE("w_rec", w_rec), "3", "The weight of recovery.", .max = 1e3, .methods = "pivotopd"},
    {STAGE("correct", correct), "false",
     "Also write each pivotal turn again under its hint, and train that as a recovery.",
     .methods = "pivotopd"},
    {STAGE("d_clip", d_clip), "0.3", "The bound on a recovery token's log-ratio.", .max = 1e3,
     .methods = "pivotopd"},
    {STAGE("rehearsal", rehearsal), "0.03",
     "Examples that obey a random hint, on average for each turn played. Above 0, a student that "
     "doesn't obey yet is first taught to.",
     .max = 16, .methods = "pivotopd"},
    {STAGE("hints", hints), "teacher",
     "Where hints come from; shuffled gives random actions, as a control.",
     .choice = hint_source_name, .methods = "pivotopd"},
    {STAGE("beta", beta), "0.1", "How sharply DPO tells a winner from a loser.", .min = 1e-6,
     .max = 100, .methods = "dpo, agentq, pivotq", .tuned = {{"agentq", "1"}, {"pivotq", "1"}}},
    {STAGE("w_likelihood", w_likelihood), "0",
     "The weight of the winner's cross-entropy beside DPO.", .max = 1e3,
     .methods = "dpo, agentq, pivotq"},
    {STAGE("buffer", buffer), "3", "The latest steps whose pairs are trained on.", .min = 1,
     .max = MANY, .methods = "dpo, agentq, pivotq", .tuned = {{"agentq", "1"}, {"pivotq", "1"}}},
    {STAGE("selection", selection), "unsure",
     "Where the search branches: where the policy was unsure in a lost episode, until one wins; or "
     "by UCB1, as published.",
     .choice = selection_name, .methods = "agentq"},
    {STAGE("alpha", alpha), "0.5",
     "The outcomes' share of an action's value, the rest being the critic's.", .max = 1,
     .methods = "agentq"},
    {STAGE("theta", theta), "0.25", "Sibling actions form a pair if their values differ by more.",
     .max = 1e3, .methods = "agentq"},
    {STAGE("w_wins", w_wins), "0.5",
     "The weight of rehearsing each task's shortest win, against that of one pair.", .max = 1e3,
     .methods = "agentq, pivotq"},
    {STAGE("min_rejected", min_rejected), "0.02",
     "Leave out a pair whose worse action is less likely than this, and was drawn only because "
     "others were barred.",
     .max = 1, .methods = "agentq"},
    {STAGE("replay_wins", replay_wins), "4",
     "Wins that earlier steps had to search for, which each step trains on again.", .max = 1e4,
     .methods = "agentq, pivotq"},
    {STAGE("repairs", repairs), "3", "The most times that the teacher reviews one task in a step.",
     .min = 1, .max = 1e3, .methods = "pivotq"},
    {STAGE("trials", trials), "1",
     "Episodes that try the teacher's action at a pivot, and as many for the student's; 0 trusts "
     "the teacher, as a control.",
     .max = 1024, .methods = "pivotq"},
};

const HpOption *hp_option_at(size_t index)
{
    return index < G_N_ELEMENTS(options) ? &options[index] : NULL;
}

const HpOption *hp_option_find(unsigned groups, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if ((options[i].group & groups) && g_str_equal(options[i].name, name))
            return &options[i];
    return NULL;
}

const char *hp_option_fallback(const HpOption *option, const char *method)
{
    for (size_t i = 0; method && i < HP_MOST_TUNED; i++)
        if (g_strcmp0(method, option->tuned[i].method) == 0)
            return option->tuned[i].fallback;
    return option->fallback;
}

const char *hp_key_group_title(HpKeyGroup group)
{
    static const char *const titles[] = {
        "Trained weights", "The run",       "The agent", "Evaluation",     "Tree search",
        "The machine",     "Hosted models", "A stage",   "Your own model", "The model"};
    return titles[g_bit_nth_lsf(group, -1)];
}
