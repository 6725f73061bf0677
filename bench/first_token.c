/* Times the way from a model's name to the first token of its reply to a short message. */
#include "cli/command.h"
#include "measure.h"
#include "run/policy.h"

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL\n", argv[0]);
        return 2;
    }
    double start = wall_seconds();
    g_autoptr(GError) error = NULL;
    HpPolicySettings settings = {.model = argv[1]};
    g_autoptr(HpPolicy) policy =
        hp_policy_open(&settings, (HpOrigin){0}, 0, (HpProgress){0}, &error);
    if (!policy)
        return report_error(error);
    double opened = wall_seconds();

    const HpChat *chat = policy->model->chat;
    g_autoptr(GArray) prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
    g_autoptr(json_t) messages = json_pack("[o]", hp_json_message_new("user", "Hello!"));
    if (!hp_chat_render_prompt(chat, &(HpChatPrompt){messages, .n_messages = 1}, prompt, &error))
        return report_error(error);
    g_autoptr(HpReply) reply = hp_reply_new();
    HpGeneration generation = {.prompt = (const HpToken *)prompt->data,
                               .n_prompt = prompt->len,
                               .max_tokens = 1,
                               .reply = reply};
    hp_engine_generate(policy->engine, &generation, 1);
    hp_print_json_take(json_pack("{sf sf si}", "seconds", wall_seconds() - start, "open_seconds",
                                 opened - start, "prompt_tokens", (int)prompt->len));
    return 0;
}
