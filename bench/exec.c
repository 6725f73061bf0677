/* Steps a second through exec:, by the clock on the wall, with this program at the other end. */
#include "env/env.h"
#include "measure.h"

#include <string.h>

enum { N_STEPS = 200000 };

static int serve(void)
{
    for (char line[1000]; fgets(line, sizeof line, stdin); fflush(stdout))
        puts(strstr(line, "\"tasks\"") ? "{\"tasks\":[1,2,3]}"
                                       : "{\"observation\":\"You see a door.\",\"reward\":0,"
                                         "\"done\":false}");
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve();
    g_autofree char *program = g_shell_quote(argv[0]);
    g_autofree char *spec = g_strdup_printf("exec:%s serve", program);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEnv) env = hp_env_open(spec, &error);
    HpStep step;
    g_autoptr(HpEnvState) state = env ? hp_env_reset(env, "1", 0, &step, &error) : NULL;
    double start = wall_seconds();
    for (int i = 0; i < N_STEPS; i++)
        if (!state || !hp_env_step(state, "open door", &step, &error))
            return report_error(error);
    printf("%.0f steps a second\n", N_STEPS / (wall_seconds() - start));
    return 0;
}
