/* Keys that several methods have. A method takes them into its own table with HP_INCLUDE_KEYS. Each
 * table here describes the type that is named beside it. */
#pragma once

#include "base/key.h"

extern const HpKey hp_group_key[];      /* size_t */
extern const HpKey hp_normalise_key[];  /* bool */
extern const HpKey hp_discount_key[];   /* double */
extern const HpKey hp_candidates_key[]; /* size_t */

/* PPO's clipped surrogate loss, with a KL penalty. A kl_weight above 0 needs the reference
 * weights. */
typedef struct {
    double clip, kl_weight, w_allowed;
} HpPpoSettings;
extern const HpKey hp_ppo_keys[];

typedef struct {
    double beta, w_likelihood;
    size_t buffer;
    double w_allowed;
} HpDpoSettings;
extern const HpKey hp_dpo_keys[];

/* Imitation of won episodes beside DPO: see wins.h. */
typedef struct {
    double w_wins, discount;
    size_t replay_wins;
} HpWinsSettings;
extern const HpKey hp_wins_keys[];
