/* A teacher as the critic of a search, and the account of its answers so far. */
#pragma once

#include "teacher/teacher.h"

typedef struct {
    const HpTeacher *teacher; /* NULL for no critic */
    size_t n_asked, n_unanswered;
    /* Of the rankings in which the environment's expert accepts some candidates and not others:
     * their number, those whose first choice it accepts, and how many that would be by chance. */
    size_t n_compared, n_agreed;
    double n_by_chance;
} HpCritic;

const char *hp_critic_get_name(const HpCritic *critic);
bool hp_critic_is_expert(const HpCritic *critic);
/* For a search, during which the critic must stay where it is. */
HpRanker hp_critic_ranker(HpCritic *critic);
/* Collective: makes the account that of all ranks. */
void hp_critic_sum_ranks(HpCritic *critic);
