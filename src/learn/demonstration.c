/* The episodes go on side by side, so that the teacher gets its questions in batches. */
#include "learn/demonstration.h"

#include "agent/script.h"
#include "learn/tasks.h"

typedef struct {
    HpEpisode *episode;
    HpEnvState *state; /* NULL once it is over */
} Demonstration;

static void demonstration_clear(void *data)
{
    g_clear_pointer(&((Demonstration *)data)->state, hp_env_state_free);
}

static const char *draw_noise(const HpEpisode *episode, double noise)
{
    const HpTurn *last = hp_episode_get_last(episode);
    HpRandom random = hp_episode_random(episode, last->depth + 1, "noise");
    return hp_random_uniform(&random) < noise ? hp_random_action(last, random) : NULL;
}

static void follow_advice(const HpAgent *agent, Demonstration *demonstration, char **named,
                          double noise)
{
    g_autofree const char **accepted =
        hp_advice_resolve(named, hp_episode_get_last(demonstration->episode));
    const char *random = accepted[0] ? draw_noise(demonstration->episode, noise) : NULL;
    HpTurn *turn =
        accepted[0] ? hp_script_turn(agent, demonstration->episode, random ? random : accepted[0])
                    : NULL;
    bool is_played = turn && hp_turn_play(turn, demonstration->state, true);
    if (is_played && random)
        turn->gold = g_strdup(accepted[0]);
    if (!is_played || !hp_episode_goes_on(demonstration->episode, agent->settings.max_turns))
        demonstration_clear(demonstration);
}

static bool demonstrate_together(const HpStepContext *context, const HpTeacher *teacher,
                                 void *const *episodes, size_t n_episodes, double noise,
                                 GError **error)
{
    g_autoptr(GArray) demonstrations = g_array_new(FALSE, FALSE, sizeof(Demonstration));
    g_array_set_clear_func(demonstrations, demonstration_clear);
    for (size_t i = 0; i < n_episodes; i++) {
        Demonstration demonstration = {episodes[i], hp_episode_restore(episodes[i])};
        if (demonstration.state &&
            !hp_episode_goes_on(demonstration.episode, context->agent->settings.max_turns))
            demonstration_clear(&demonstration);
        g_array_append_val(demonstrations, demonstration);
    }
    while (true) {
        g_autoptr(GPtrArray) open = g_ptr_array_new();
        g_autoptr(GArray) advice = hp_advice_array_new();
        for (size_t i = 0; i < demonstrations->len; i++) {
            Demonstration *demonstration = &g_array_index(demonstrations, Demonstration, i);
            if (!demonstration->state)
                continue;
            HpAdvice question = {.turn = hp_episode_get_last(demonstration->episode),
                                 .state = demonstration->state};
            g_array_append_val(advice, question);
            g_ptr_array_add(open, demonstration);
        }
        if (open->len == 0)
            return true;
        if (!hp_teacher_advise(teacher, advice, error))
            return false;
        for (size_t i = 0; i < open->len; i++)
            follow_advice(context->agent, open->pdata[i],
                          g_array_index(advice, HpAdvice, i).actions, noise);
    }
}

bool hp_demonstrate(const HpStepContext *context, const HpTeacher *teacher, const GPtrArray *trees,
                    double noise, GError **error)
{
    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    for (size_t i = 0; i < trees->len; i++)
        g_ptr_array_add(episodes, hp_episode_branch(((const HpTree *)trees->pdata[i])->root,
                                                    HP_EPISODE_DEMONSTRATION));
    const HpAgent *agent = context->agent;
    size_t width = MIN(agent->settings.live_episodes, hp_env_max_states(agent->env));
    for (size_t i = 0; i < episodes->len; i += width)
        if (!demonstrate_together(context, teacher, episodes->pdata + i,
                                  MIN(width, episodes->len - i), noise, error))
            return false;
    return true;
}
