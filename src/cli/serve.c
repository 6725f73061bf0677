/* hairpin serve: a model or a run behind OpenAI's and Anthropic's APIs, until it is interrupted. */
#include "agent/thought.h"
#include "base/progress.h"
#include "cli/command.h"
#include "cli/print.h"
#include "recipe/public.h"
#include "recipe/target.h"
#include "serve/server.h"

#include <semaphore.h>
#include <signal.h>
#include <stdio.h>

#define KEY_VARIABLE "HAIRPIN_API_KEY"

enum { DEFAULT_PORT = 8000, MAX_PORT = 65535 };

/* Of the keys for playing and evaluating, these alone bear on a reply to a client's own prompt. */
#define AGENT_GROUPS (HP_KEYS_PLAY | HP_KEYS_EVALUATION)
static const char *const agent_keys[] = {"constrain", "eval_temperature", "max_context",
                                         "thinking",  "thinking_tokens",  NULL};

static sem_t interrupted;

static void interrupt(G_GNUC_UNUSED int number)
{
    sem_post(&interrupted);
}

static void catch_interrupts(void)
{
    sem_init(&interrupted, 0, 0);
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void note(const char *line)
{
    flockfile(stderr);
    hp_progress_note("%s", line);
    funlockfile(stderr);
}

static HpTarget *open_target(const HpArguments *arguments, GError **error)
{
    bool sets_context = false;
    for (char **override = arguments->overrides; *override; override++) {
        g_autofree char *name = g_strndup(*override, strcspn(*override, "="));
        sets_context |= g_str_equal(name, "max_context");
        if (hp_recipe_key_find(AGENT_GROUPS, name) && !g_strv_contains(agent_keys, name)) {
            g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                        "%s: of the agent's keys, serve takes only constrain, eval_temperature, "
                        "max_context, thinking and thinking_tokens",
                        *override);
            return NULL;
        }
    }
    HpTarget *target = hp_target_open(arguments->operand, arguments->overrides,
                                      hp_command_serve.keys | AGENT_GROUPS, error);
    if (target && !sets_context)
        target->recipe.policy.max_context = 0; /* a run's limit was for its episodes */
    return target;
}

static bool announce(const HpServer *server, const HpServerSettings *settings, bool json,
                     GError **error)
{
    if (!hp_host_is_loopback(settings->host))
        hp_progress_note(
            "nothing is encrypted, so whoever sees the network's traffic sees the key");
    if (json)
        hp_print_json_take(json_pack("{s:s, s:o}", "url", hp_server_get_url(server), "model",
                                     hp_json_string_new(settings->name)));
    else
        hp_printf("Serving %s at %s until Ctrl-C\n", settings->name, hp_server_get_url(server));
    return hp_flush_results(error);
}

/* Sets *key to NULL if there is none. */
static bool read_key(const char *host, const char **key, GError **error)
{
    const char *value = g_getenv(KEY_VARIABLE);
    *key = value && *value ? value : NULL;
    for (const char *at = *key; at && *at; at++)
        if (!g_ascii_isgraph(*at))
            return hp_fail(error, HP_ERROR_USAGE,
                           KEY_VARIABLE " must be printable ASCII, without spaces or line breaks");
    return *key || hp_host_is_loopback(host) ||
           hp_fail(error, HP_ERROR_USAGE,
                   "--host %s lets other machines in, so set " KEY_VARIABLE
                   " to a key that clients must give",
                   host);
}

static bool run_serve(const HpArguments *arguments, GError **error)
{
    uint64_t port = DEFAULT_PORT;
    const char *host = hp_flag_text(arguments, "host", "127.0.0.1");
    if (!hp_flag_count(arguments, "port", 0, MAX_PORT, &port, error))
        return false;
    if (!hp_host_is_valid(host))
        return hp_fail(error, HP_ERROR_USAGE,
                       "--host must be an IPv4 address or localhost, not \"%s\"", host);
    const char *key = NULL;
    if (!read_key(host, &key, error))
        return false;
    g_autoptr(HpTarget) target = open_target(arguments, error);
    g_autoptr(HpPolicy) policy = target ? hp_target_open_policy(target, error) : NULL;
    if (!policy)
        return false;
    hp_progress_clear();
    const HpAgentSettings *agent = &target->recipe.agent;
    g_autofree char *name = hp_public_setting_dup("model", arguments->operand);
    HpServerSettings settings = {.host = host,
                                 .port = (unsigned)port,
                                 .name = name,
                                 .key = key,
                                 .record = hp_flag_text(arguments, "record", NULL),
                                 .temperature = agent->eval_temperature,
                                 .constrain = agent->constrain,
                                 .thinking = hp_thinking_is_on(policy->model, agent->thinking),
                                 .thinking_tokens = agent->thinking_tokens,
                                 .note = note};
    catch_interrupts();
    g_autoptr(HpServer) server = hp_server_start(policy->engine, policy->model, &settings, error);
    if (!server || !announce(server, &settings, arguments->json, error))
        return false;
    while (sem_wait(&interrupted) != 0)
        continue;
    return true;
}

const HpCommand hp_command_serve = {
    .name = "serve",
    .operand = "MODEL|RUN",
    .keys = HP_KEYS_BASE_MODEL | HP_KEYS_OWN_MODEL | HP_KEYS_MACHINE,
    .summary = "Answer chat requests, under the keys constrain, eval_temperature, max_context and "
               "thinking.",
    .flags = (const HpFlag[]){{"port", "N", "the port, where 0 takes a free one (default: 8000)"},
                              {"host", "ADDRESS",
                               "the IPv4 address to listen on (default: 127.0.0.1, which only this "
                               "machine reaches); others need a key in $" KEY_VARIABLE},
                              {"record", "FILE",
                               "add each conversation to a log that sft and blame read"},
                              {0}},
    .run = run_serve,
};
