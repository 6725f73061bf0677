#include "chat/formats.h"

#include "chat/source.h"

extern const char hp_jinja_format[];

static const HpTurnMarkup chatml = {"", "<|im_start|>", "\n", "<|im_end|>\n", .trims = false};
static const HpTurnMarkup llama = {"<|begin_of_text|>", "<|start_header_id|>",
                                   "<|end_header_id|>\n\n", "<|eot_id|>", .trims = true};

static const HpChatFormat formats[] = {
    {"chatml", .markup = &chatml},
    {"qwen2.5", .markup = &chatml},
    {"qwen3", &chatml, .open_answer = "<think>\n\n</think>\n\n", .drops_thoughts = true},
    {"qwen3-instruct", &chatml, .drops_thoughts = true},
    {"qwen3-thinking", &chatml, .open_thinking = "<think>\n", .open_answer = "<think>\n",
     .drops_thoughts = true},
    {"llama3", .markup = &llama},
    {"llama3-open", &llama, .always_opens = true},
    {"llama3.1", &llama,
     .preamble = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"},
};

const HpChatFormat *hp_chat_format_at(size_t index)
{
    return index < G_N_ELEMENTS(formats) ? &formats[index] : NULL;
}

const char *hp_chat_format_name(size_t index)
{
    return index < G_N_ELEMENTS(formats) ? formats[index].name : NULL;
}

char *hp_chat_format_jinja_dup(const HpChatFormat *format, const char *default_system)
{
    const HpTurnMarkup *markup = format->markup;
    const char *const texts[][2] = {
        {"begin", markup->begin},
        {"role_open", markup->role_open},
        {"role_close", markup->role_close},
        {"turn_end", markup->turn_end},
        {"preamble", format->preamble},
        {"open_thinking", format->open_thinking},
        {"open_answer", format->open_answer},
    };
    GString *text = g_string_new(NULL);
    g_string_printf(text, "{#- hairpin's chat format %s. #}\n", format->name);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        hp_jinja_declare(text, texts[i][0], texts[i][1] ? texts[i][1] : "");
    hp_jinja_declare(text, "default_system", default_system);
    hp_jinja_declare_flag(text, "trims", markup->trims);
    hp_jinja_declare_flag(text, "drops_thoughts", format->drops_thoughts);
    hp_jinja_declare_flag(text, "always_opens", format->always_opens);
    return g_string_free(g_string_append(text, hp_jinja_format), FALSE);
}
