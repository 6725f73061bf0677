#include "chat/jinja.h"

#include "chat/calls.h"

#include <string.h>

#define HEAD                                                                                       \
    "{#- ChatML with tools, as hairpin renders it. #}\n"                                           \
    "{%- set default_system = "

#define ESCAPING                                                                                   \
    "    {%- if message.role in ['user', 'tool'] %}\n"                                             \
    "        {%- set text = text.replace('<tool_response>', '&lt;tool_response>') %}\n"            \
    "        {%- set text = text.replace('</tool_response>', '&lt;/tool_response>') %}\n"          \
    "    {%- endif %}\n"

/* It says in Jinja what chat.c does, and tests/peers holds the two together. */
static const char body[] =
    "{%- set has_system = messages[0].role == 'system' %}\n"
    "{%- set system = (messages[0].content or '') if has_system else default_system %}\n"
    "{%- if system is not none or tools %}\n"
    "    {{- '<|im_start|>system\\n' + (system or '') }}\n"
    "    {%- if tools %}\n"
    "        {{- ('' if system is none else '\\n\\n') + before_tools }}\n"
    "        {%- for tool in tools %}\n"
    "            {{- '\\n' + (tool | tojson) }}\n"
    "        {%- endfor %}\n"
    "        {{- after_tools }}\n"
    "    {%- endif %}\n"
    "    {{- '<|im_end|>\\n' }}\n"
    "{%- endif %}\n"
    "{%- set turns = messages[1:] if has_system else messages %}\n"
    "{%- for message in turns %}\n"
    "    {%- set text = message.content or '' %}\n" ESCAPING
    "    {%- if message.role == 'tool' %}\n"
    "        {%- set joins = not loop.first and turns[loop.index0 - 1].role == 'tool' %}\n"
    "        {%- set goes_on = not loop.last and turns[loop.index0 + 1].role == 'tool' %}\n"
    "        {{- '\\n' if joins else '<|im_start|>user\\n' }}\n"
    "        {{- '<tool_response>\\n' + text + '\\n</tool_response>' }}\n"
    "        {{- '' if goes_on else '<|im_end|>\\n' }}\n"
    "    {%- else %}\n"
    "        {{- '<|im_start|>' + message.role + '\\n' + text }}\n"
    "        {%- for entry in message.tool_calls or [] %}\n"
    "            {%- set called = entry.function or entry %}\n"
    "            {%- set arguments = called.arguments or {} %}\n"
    "            {{- '\\n' if text or not loop.first else '' }}\n"
    "            {{- '<tool_call>\\n{\"name\": ' + (called.name | tojson) + ', \"arguments\": ' "
    "}}\n"
    "            {{- arguments if arguments is string else (arguments | tojson) }}\n"
    "            {{- '}\\n</tool_call>' }}\n"
    "        {%- endfor %}\n"
    "        {{- '<|im_end|>\\n' }}\n"
    "    {%- endif %}\n"
    "{%- endfor %}\n"
    "{%- if add_generation_prompt %}\n"
    "    {{- '<|im_start|>assistant\\n' }}\n"
    "{%- endif %}";

/* A JSON string is also a Jinja string. */
static char *literal_dup(const char *text)
{
    g_autoptr(json_t) string = text ? hp_json_string_new(text) : NULL;
    return string ? hp_json_spaced_dup(string) : g_strdup("none");
}

char *hp_jinja_dup(const char *default_system)
{
    g_autofree char *system = literal_dup(default_system);
    g_autofree char *before = literal_dup(HP_TOOLS_BEFORE);
    g_autofree char *after = literal_dup(HP_TOOLS_AFTER);
    return g_strconcat(HEAD, system, " %}\n{%- set before_tools = ", before,
                       " %}\n{%- set after_tools = ", after, " %}\n", body, NULL);
}

bool hp_jinja_read(const char *source, char **default_system)
{
    if (!g_str_has_prefix(source, HEAD))
        return false;
    g_autoptr(json_t) system =
        json_loads(source + strlen(HEAD), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    g_autofree char *expected = hp_jinja_dup(json_string_value(system));
    /* Models that were exported from runs of format 2 have the template without the escaping. */
    g_autoptr(GString) unescaping = g_string_new(expected);
    g_string_replace(unescaping, ESCAPING, "", 1);
    g_autofree char *found = g_strchomp(g_strdup(source));
    if (!g_str_equal(found, expected) && !g_str_equal(found, unescaping->str))
        return false;
    *default_system = g_strdup(json_string_value(system));
    return true;
}
