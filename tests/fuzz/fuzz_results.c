/* The saved evaluations that `compare` reads. */
#include "fuzz.h"

#include "eval/comparison.h"
#include "eval/result.h"

#define OUTCOME(task, won, reward)                                                                 \
    "{'task':'" task "','kind':'k','success':" won ",'reward':" reward                             \
    ",'turns':3,'ending':'done','invalid':1,'tokens':40}"
#define HEAD "{'env':'household:easy','split':'test','decoding':'constrained',"
#define OUTCOMES "'outcomes':[" OUTCOME("a", "true", "1") "," OUTCOME("b", "false", "0.5")

static void assert_is_estimate(const json_t *object, const char *key, double least)
{
    const json_t *interval = json_object_get(object, "interval");
    double low = json_number_value(json_array_get(interval, 0));
    double high = json_number_value(json_array_get(interval, 1));
    g_assert_true(least <= low && low < high && high <= 1);
    g_assert_true(json_is_number(json_object_get(object, key)));
    g_assert_true(low <= hp_json_get_number(object, key) &&
                  hp_json_get_number(object, key) <= high);
}

static bool check_saved(const char *text, size_t size_bytes)
{
    const char *path = hp_fuzz_write("saved.json", text, size_bytes);
    GError *error = NULL;
    g_autoptr(json_t) entrant = hp_result_load(path, &error);
    if (!hp_fuzz_outcome(entrant, &error, path))
        return false;
    g_autoptr(json_t) twice = json_pack("[O, O]", entrant, entrant);
    g_autoptr(json_t) comparison = hp_comparison_new(twice, false, &error);
    if (!hp_fuzz_outcome(comparison, &error, NULL))
        return false;
    /* No seed is pooled with itself, and nothing gains over itself. */
    const json_t *groups = json_object_get(comparison, "groups");
    g_assert_cmpuint(json_array_size(groups), ==, 2);
    assert_is_estimate(json_array_get(groups, 0), "success", 0);
    const json_t *gain = json_object_get(json_array_get(groups, 1), "gain");
    assert_is_estimate(gain, "gain", -1);
    g_assert_cmpfloat(hp_json_get_number(gain, "gain"), ==, 0);
    g_assert_true(json_is_true(json_object_get(gain, "within_noise")));
    return true;
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"saved-evaluation", check_saved,
     HP_SEEDS(HEAD OUTCOMES "]}",
              HEAD OUTCOMES "," OUTCOME("a", "false", "0") "," OUTCOME("b", "false", "0") "]}",
              HEAD OUTCOMES "],'settings':{'model':'m','seed':'1','from':'warm@0','eval_seed':'0',"
                            "'stages.0.method':'sft'},'digests':{'model':'ab','from':'cd'},"
                            "'training':{'computed_tokens':9,'seconds':1.5,'hosted_tokens':0,"
                            "'teacher_calls':null},'cost':{'computed_tokens':4,'seconds':0.5}}"),
     NULL},
    {0},
};
