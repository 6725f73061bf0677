/* The processor time that hairpin spends on each request of agent:, with 32 episodes under way and
 * this program as the agent. The agent's own time is not counted, and there is no model. */
#include "base/json.h"
#include "env/env.h"
#include "measure.h"
#include "net/http.h"

#include <glib/gstdio.h>
#include <pthread.h>

enum { N_PLAYERS = 32, N_EPISODES = 4, N_TURNS = 16, RESULT_BYTES = 400 };

#define REPLY "Let me look that up."

static bool drop(G_GNUC_UNUSED void *data, G_GNUC_UNUSED long status,
                 G_GNUC_UNUSED const void *bytes, G_GNUC_UNUSED size_t size_bytes,
                 G_GNUC_UNUSED GError **error)
{
    return true;
}

/* A task's id is the size of its system prompt. */
static int be_agent(void)
{
    g_autofree char *url = g_strconcat(g_getenv("OPENAI_BASE_URL"), "/chat/completions", NULL);
    g_autofree char *result = g_strnfill(RESULT_BYTES, 'r');
    for (char line[100]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        g_autoptr(json_t) task = json_loads(line, 0, NULL);
        g_autofree char *system = g_strnfill((gsize)hp_json_get_number(task, "id"), 's');
        json_t *messages = json_pack("[o]", hp_json_message_new("system", system));
        g_autoptr(json_t) body = json_pack("{s:s, s:o}", "model", "m", "messages", messages);
        for (int turn = 0; turn < N_TURNS; turn++) {
            json_array_append_new(messages, hp_json_message_new("user", result));
            g_autofree char *text = json_dumps(body, 0);
            HpHttpRequest request = {url, g_getenv("OPENAI_API_KEY"), .receive = drop,
                                     .json = text};
            hp_http_response_free(hp_http_send(&request, NULL));
            json_array_append_new(messages, hp_json_message_new("assistant", REPLY));
        }
        puts("{\"reward\": 1}");
    }
    return 0;
}

typedef struct {
    const HpEnv *env;
    const char *task;
} Work;

static void *play(void *data)
{
    const Work *work = data;
    for (int i = 0; i < N_EPISODES; i++) {
        g_autoptr(GError) error = NULL;
        HpStep step;
        g_autoptr(HpEnvState) state = hp_env_reset(work->env, work->task, 0, &step, &error);
        while (state && !step.done && hp_env_step(state, REPLY, &step, &error))
            ;
        if (error)
            g_error("%s", error->message);
    }
    return NULL;
}

static double microseconds_a_request(Work work)
{
    pthread_t players[N_PLAYERS];
    double start = cpu_seconds();
    for (int i = 0; i < N_PLAYERS; i++)
        pthread_create(&players[i], NULL, play, &work);
    for (int i = 0; i < N_PLAYERS; i++)
        pthread_join(players[i], NULL);
    return 1e6 * (cpu_seconds() - start) / (N_PLAYERS * N_EPISODES * N_TURNS);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return be_agent();
    g_autoptr(GError) error = NULL;
    g_autofree char *path = NULL, *program = g_shell_quote(argv[0]);
    g_autofree char *spec = g_strdup_printf("agent:%s agent", program);
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    g_file_set_contents(path, "{\"id\": 400}\n{\"id\": 20000}\n", -1, NULL);
    g_autoptr(HpEnv) env =
        hp_env_open_with(spec, &(HpEnvSettings){.timeout_seconds = 60, .task_file = path}, &error);
    g_unlink(path);
    if (!env)
        return report_error(error);
    microseconds_a_request((Work){env, "400"}); /* starts the processes */
    for (const char *const *task = (const char *[]){"400", "20000", NULL}; *task; task++)
        printf("%.0f us a request, with a system prompt of %s bytes\n",
               microseconds_a_request((Work){env, *task}), *task);
    return 0;
}
