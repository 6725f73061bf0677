#include "learn/shared_keys.h"

const HpKey hp_group_key[] = {
    {.name = "group", HP_KEY_COUNT, 0, "4", "Attempts at each task.", .min = 1, .max = 1024},
    {0},
};

const HpKey hp_normalise_key[] = {
    {.name = "normalise",
     HP_KEY_SWITCH,
     0,
     "true",
     "Divide advantages by their group's deviation."},
    {0},
};

const HpKey hp_discount_key[] = {
    {.name = "discount",
     HP_KEY_REAL,
     0,
     "0.95",
     "What a reward is worth a turn earlier, or a win that takes a turn longer.",
     .max = 1},
    {0},
};

const HpKey hp_candidates_key[] = {
    {.name = "candidates",
     HP_KEY_COUNT,
     0,
     "1",
     "Turns that the teacher may name in an episode.",
     .min = 1,
     .max = 1e4},
    {0},
};

static const HpKey allowed_key[] = {
    {.name = "w_allowed",
     HP_KEY_REAL,
     0,
     "0",
     "The weight of the loss that keeps the model to the constraint unaided. Where pivotopd "
     "recovers, the default is 1.",
     .max = 1e3},
    {0},
};

const HpKey hp_ppo_keys[] = {
    {HP_KEY(HpPpoSettings, clip), "0.2", "How far a token's probability ratio may move from 1.",
     .max = 100},
    {HP_KEY(HpPpoSettings, kl_weight), "0",
     "The weight of the penalty for leaving the stage's first weights.", .max = 1e3},
    {HP_INCLUDE_KEYS(HpPpoSettings, w_allowed, allowed_key)},
    {0},
};

const HpKey hp_dpo_keys[] = {
    {HP_KEY(HpDpoSettings, beta), "0.1", "How sharply DPO tells a winner from a loser.",
     .min = 1e-6, .max = 100},
    {HP_KEY(HpDpoSettings, w_likelihood), "0",
     "The weight of the winner's cross-entropy beside DPO.", .max = 1e3},
    {HP_KEY(HpDpoSettings, buffer), "3", "The latest steps whose pairs are trained on.", .min = 1,
     .max = 1e6},
    {HP_INCLUDE_KEYS(HpDpoSettings, w_allowed, allowed_key)},
    {0},
};

const HpKey hp_wins_keys[] = {
    {HP_KEY(HpWinsSettings, w_wins), "0.5",
     "The weight of rehearsing each task's shortest win, against that of one pair.", .max = 1e3},
    {HP_KEY(HpWinsSettings, replay_wins), "4",
     "Wins that recent steps had to search for, which each step trains on again. Above 0, it is "
     "also the most first-try wins that a step trains on.",
     .max = 1e4},
    {HP_INCLUDE_KEYS(HpWinsSettings, discount, hp_discount_key)},
    {0},
};
