/* Times `hairpin report` on a made-up run of 100,000 episodes: 10,000 steps of PivotOPD, each with
 * eight rollouts of 12 turns and two recoveries of 4.
 *
 *     bench_report FOLDER     makes the run there, unless it is there already */
#include "report/report.h"

#include "measure.h"
#include "run/store.h"

#include <sys/wait.h>
#include <unistd.h>

/* Tree t, from 0, has turns 17 t + 1 to 17 t + 17: the root, a rollout, and in every fourth tree a
 * recovery from the rollout's fifth turn. */
static const char rows[] =
    "CREATE TEMP TABLE trees AS WITH RECURSIVE n(t) AS"
    "  (VALUES (0) UNION ALL SELECT t + 1 FROM n WHERE t < 79999)"
    "  SELECT t, t / 8 + 1 AS step, t % 4 = 0 AS recovers,"
    "  t % 4 > 0 AND t * 7919 % 80000 < t AS won FROM n;"
    "CREATE TEMP TABLE places AS WITH RECURSIVE n(i) AS"
    "  (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i < 16) SELECT i FROM n;"

    "INSERT INTO turns (id, parent, depth, shared_tokens, prompt_rest, reply, text, action, hint,"
    "  gold, observation, reward, marks) SELECT 17 * t + i + 1,"
    "  CASE i WHEN 0 THEN NULL WHEN 13 THEN 17 * t + 6 ELSE 17 * t + i END, IIF(i > 12, i - 7, i),"
    "  60 * i, '[' || replace(hex(zeroblob(60)), '00', '4093,') || '2]', '[2345,288,8349,216,2]',"
    "  IIF(i, 'go to shelf ' || i, NULL), IIF(i, 'go to shelf ' || i, NULL),"
    "  IIF(i > 12, 'go to shelf ' || i, NULL), IIF(recovers AND i = 5, 'open drawer 2', NULL),"
    "  'On shelf ' || i || ' of room ' || t || ' you see' ||"
    "  replace(hex(zeroblob(14)), '00', ' a <red> mug,') || ' and a key.', won AND i = 12,"
    "  IIF(i, '{\"weights\":[412,null,-1207,88,null],\"tokens\":[\"go\",\" to\",\" shelf\",\" ' ||"
    "  i || '\",\"<|im_end|>\"]}', NULL)"
    "  FROM trees CROSS JOIN places WHERE i <= 12 OR recovers;"

    "INSERT INTO episodes (stage, step, task, kind, ending, success, reward, last_turn, seed,"
    "  task_kind) SELECT 0, step, 'room-' || (t % 3500), IIF(i, 'recovery', 'rollout'),"
    "  IIF(won OR i, 'done', 'turns'), won OR i, won OR i, 17 * t + 13 + 4 * i, t,"
    "  'kind-' || (t % 7) FROM trees CROSS JOIN places WHERE i <= recovers;"

    "INSERT INTO steps (stage, step, seconds, phases, requested_tokens, forward_tokens,"
    "  backward_tokens, metrics, teaching) SELECT 0, step, 9.5,"
    "  '{\"generate\":5.5,\"score\":0.5,\"backward\":3.0,\"update\":0.1,\"other\":0.4}', 30000,"
    "  6000, 2000, (SELECT json_group_object('metric_' || i || '_' || half, sqrt(step + i))"
    "  FROM places, (SELECT 0 AS half UNION SELECT 1)), '{\"review\":{\"seconds\":0.3,"
    "\"tokens\":9000.0}}' FROM trees GROUP BY step;"
    "UPDATE steps SET metrics = json_set(metrics, '$.success', rate) FROM"
    "  (SELECT step AS at, avg(won) AS rate FROM trees GROUP BY step) WHERE at = step";

static int make_run(const char *folder)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) plan =
        json_pack("{s:s, s:{s:s}, s:[{s:s, s:i}], s:i}", "model_identity", "", "settings", "env",
                  "made up", "stages", "method", "pivotopd", "steps", 10000, "earlier_stages", 0);
    g_autoptr(HpStore) store = hp_store_create(folder, plan, &error);
    return store && hp_database_script(hp_store_get_database(store), rows, &error) &&
                   hp_store_commit(store, &error)
               ? 0
               : report_error(error);
}

/* In a child, whose time and memory are not the report's. */
static bool make_run_aside(const char *folder)
{
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(make_run(folder));
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: bench_report FOLDER\n");
        return 2;
    }
    if (!hp_store_exists(argv[1]) && !make_run_aside(argv[1]))
        return 1;
    g_autoptr(GError) error = NULL;
    g_autofree char *path = g_build_filename(argv[1], "report.html", NULL);
    double start = wall_seconds();
    g_autoptr(json_t) result = hp_report_write((const char *[]){argv[1], NULL}, path,
                                               HP_REPORT_MEGABYTES * (size_t)1000000, &error);
    if (!result)
        return report_error(error);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    const json_t *run = json_array_get(json_object_get(result, "runs"), 0);
    printf("%.2f s, %.2f s of CPU time and %ld MiB for %.0f bytes, with %.0f of %.0f episodes\n",
           wall_seconds() - start, cpu_seconds(), usage.ru_maxrss / 1024,
           hp_json_get_number(result, "bytes"), hp_json_get_number(run, "kept"),
           hp_json_get_number(run, "episodes"));
    return 0;
}
