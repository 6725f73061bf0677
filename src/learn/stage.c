#include "learn/stage.h"

const HpKey hp_stage_keys[] = {
    {HP_KEY(HpStageSettings, steps), "0",
     "Iterations, each of which plays and then learns. With 0 and no other length, the stage goes "
     "on until validation stops improving, for 320 at most.",
     .max = 1e6},
    {HP_KEY(HpStageSettings, stop_early), "false",
     .help = "End the stage once validation stops improving. It is true by default in a stage "
             "that names no length."},
    {HP_KEY(HpStageSettings, budget_tokens), "0",
     "End the stage with the step that brings its computed tokens to this many, unless the steps "
     "or episodes that it names run out first; 0 for no budget.",
     .max = 1e15},
    {HP_KEY(HpStageSettings, tasks), "8", "Tasks, or lines of data, in a step.", .min = 1,
     .max = 1e4},
    {HP_KEY(HpStageSettings, updates), "1", "Mini-batches in a step, each one optimiser update.",
     .min = 1, .max = 1e4},
    {HP_KEY(HpStageSettings, patience), "5",
     "Stop after this many steps in a row that teach nothing; 0 never does.", .max = 1e6},
    {HP_KEY(HpStageSettings, validations),
     .help = "Validations, evenly spaced by steps or budget, the last at the stage's end. By "
             "default one for every 20 steps, from 1 to 16.",
     .max = 1000},
    {HP_KEY_NAMED(HpStageSettings, optimiser.lr, "lr"), "0",
     "The peak learning rate; 0 takes the method's own, or a tenth of that with train=full.",
     .max = 1},
    {HP_KEY_NAMED(HpStageSettings, optimiser.warmup, "warmup"), "0.1",
     "The share of the steps over which the rate rises.", .max = 1},
    {HP_KEY_NAMED(HpStageSettings, optimiser.decay, "decay"), "0.9",
     "The share of the rate that a cosine then takes away.", .max = 1},
    {HP_KEY_NAMED(HpStageSettings, optimiser.beta1, "beta1"), "0.9",
     "AdamW's decay of the mean gradient.", .max = 0.9999},
    {HP_KEY_NAMED(HpStageSettings, optimiser.beta2, "beta2"), "0.99",
     "AdamW's decay of the mean squared gradient.", .max = 0.9999},
    {HP_KEY_NAMED(HpStageSettings, optimiser.epsilon, "epsilon"), "1e-8",
     "AdamW's guard against dividing by zero.", .min = 1e-20, .max = 1},
    {HP_KEY_NAMED(HpStageSettings, optimiser.weight_decay, "weight_decay"), "0",
     "AdamW's weight decay.", .max = 1},
    {HP_KEY_NAMED(HpStageSettings, optimiser.grad_clip, "grad_clip"), "1",
     "The largest norm of a gradient; 0 for any.", .max = 1e6},
    {0},
};

const HpKey hp_data_keys[] = {
    {HP_TEXT_KEY(HpStageSettings, data.path, "data", HP_KEY_PATH),
     .help = "A log to learn from in place of the environment: conversations or preferences, "
             "as JSON lines or a JSON list."},
    {HP_TEXT_KEY(HpStageSettings, data.tools, "tools", HP_KEY_PATH),
     .help = "A JSON file with the list of tools, for lines of the data that have none."},
    {HP_KEY_NAMED(HpStageSettings, data.min_reward, "min_reward"),
     .help =
         "The least reward of a won episode, in the data or among demonstrations. By default its "
         "success says so, or else in a log its reward, if all are 0 or 1."},
    {HP_KEY_NAMED(HpStageSettings, data.epochs, "epochs"), "1",
     "Passes over the data, unless steps is set. A stage that names no length takes up to 3. "
     "Without data, sft's passes over its demonstrations, of which only the first asks the "
     "teacher.",
     .min = 1e-6, .max = 1e3},
    {HP_KEY_NAMED(HpStageSettings, data.held_out, "held_out"), "0.05",
     "The share of the data, up to 200 lines, that measures the loss and is not trained on.",
     .max = 0.5},
    {0},
};

const HpLength hp_length_in_steps = {"steps", .most = 320, .under_budget = HP_ENDLESS};
const HpLength hp_length_in_epochs = {"epochs", .most = 3};
