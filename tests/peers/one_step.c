/* Usage: one_step CASE TEACHER_FOLDER
 * Takes one step of a method on the tiny Llama, and prints its episodes, loss and gradient. */
#include "agent/prompt.h"
#include "learn/stage_rig.h"
#include "run/ids.h"

#include <stdio.h>

static json_t *ids_take(GArray *ids)
{
    g_autoptr(GArray) owned = ids;
    return owned ? hp_ids_list_new(owned, 0, owned->len) : json_null();
}

static json_t *turn_new(const HpAgent *agent, const HpTurn *turn)
{
    json_t *masks = json_array();
    const uint32_t *starts = hp_reply_masks(turn->reply).starts;
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        json_array_append_new(masks,
                              hp_ids_list_new(turn->reply->mask_ids, starts[i], starts[i + 1]));
    const char *lesson = turn->episode->lesson;
    return json_pack(
        "{s:o, s:o, s:o, s:s, s:f, s:o, s:o}", "prompt", ids_take(g_array_ref(turn->prompt)),
        "reply", ids_take(g_array_ref(turn->reply->ids)), "masks", masks, "seen",
        turn->parent->observation, "reward", turn->reward, "hinted",
        ids_take(turn->gold ? hp_prompt_new_hinted(agent, turn->parent, turn->gold) : NULL),
        "taught", ids_take(lesson ? hp_prompt_new_with_lesson(agent, turn->parent, lesson) : NULL));
}

static json_t *group_new(const HpAgent *agent, const HpTree *tree)
{
    json_t *group = json_array();
    for (size_t i = 0; i < tree->episodes->len; i++) {
        const GPtrArray *turns = ((const HpEpisode *)tree->episodes->pdata[i])->turns;
        json_t *episode = json_array();
        for (size_t j = 0; j < turns->len; j++)
            json_array_append_new(episode, turn_new(agent, turns->pdata[j]));
        json_array_append_new(group, episode);
    }
    return group;
}

static json_t *gradient_new(const Rig *rig)
{
    g_autoptr(GArray) all = rig_read(rig, HP_STATE_MOMENT1);
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(rig->engine, &n_params);
    json_t *gradient = json_object();
    for (const HpParam *param = params; param < params + n_params; param++) {
        json_t *values = json_array();
        for (size_t i = 0; i < param->rows * param->cols; i++)
            json_array_append_new(values, json_real(g_array_index(all, float, param->offset + i)));
        json_object_set_new(gradient, param->name, values);
    }
    return gradient;
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 3);
    bool is_swe = g_str_equal(argv[1], "swe");
    g_autoptr(Rig) teacher = rig_new((RigOptions){argv[2], .kernels = "portable"});
    g_autoptr(Stage) stage =
        stage_new(is_swe ? "pivotopd" : argv[1],
                  (RigOptions){.style = "react", .temperature = 0.7, .kernels = "portable"});
    if (is_swe || g_str_equal(argv[1], "opd"))
        stage_hire(stage, teacher);

    stage->settings.tasks = 10;
    stage_set(stage, "w_turn", 0.8);
    stage_set(stage, "w_rl", 0);
    stage_set(stage, "w_rec", 0);
    stage_set(stage, "w_opd", 1);
    stage_set(stage, "w_prev", 0.4);
    stage_set_text(stage, "pivots", "last");
    stage_set_text(stage, "scorer", "teacher");
    stage_expose_gradient(stage);
    g_autoptr(HpStepResult) result = stage_step(stage);
    json_t *groups = json_array();
    for (size_t i = 0; i < result->trees->len; i++)
        json_array_append_new(groups, group_new(stage->rig->agent, result->trees->pdata[i]));
    g_autoptr(json_t) record =
        json_pack("{s:o, s:f, s:o}", "groups", groups, "loss", metric(result, "loss"), "gradient",
                  gradient_new(stage->rig));
    return json_dumpf(record, stdout, 0);
}
