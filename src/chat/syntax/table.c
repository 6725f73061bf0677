/* The syntaxes, as the models' own chat templates write them. */
#include "chat/syntax/table.h"

#include "chat/calls.h"

/* ---- Strings and objects ---- */

static const HpStringNotation repr_string = {"'", "'", .escaping = HP_ESCAPE_REPR};
static const HpStringNotation lfm_string = {"'", "'", .escaping = HP_ESCAPE_LINES};
static const HpStringNotation single_quoted = {"'", "'", HP_ESCAPE_NONE, .followers = ",)"};
static const HpStringNotation double_quoted = {"\"", "\"", HP_ESCAPE_NONE, .followers = ",)"};
static const HpStringNotation gemma4_string = {"<|\"|>", "<|\"|>", .escaping = HP_ESCAPE_NONE};
static const HpStringNotation escape_string = {"<escape>", "<escape>", .escaping = HP_ESCAPE_NONE};
static const HpStringNotation bare_string = {NULL, "\n</parameter>", .escaping = HP_ESCAPE_NONE};

/* The newline between two parameters counts as the start of the second. */
static const HpObjectNotation parameter_tags = {
    .open = "",
    .key_open = "\n<parameter=",
    .key_close = '>',
    .not_in_key = "<>",
    .colon = "\n",
    .after_value = "\n</parameter>",
    .comma = "",
    .close = "\n</function>",
};

static const HpObjectNotation gemma_object = {
    .open = "{",
    .key_open = "",
    .key_close = ':',
    .not_in_key = ":,{}[]<\"",
    .colon = "",
    .after_value = "",
    .comma = ",",
    .close = "}",
    .is_sorted = true,
};

static const HpObjectNotation keywords = {
    .open = "(",
    .key_open = "",
    .key_close = '=',
    .not_in_key = "=,(){}[]<'\" ",
    .colon = "",
    .after_value = "",
    .comma = ", ",
    .close = ")",
};

/* ---- Values. Each macro stands for some fields of an HpNotation. ---- */

#define JSON (&hp_json_notation)
#define JSON_WORDS "true", "false", "null"
#define PYTHON_WORDS "True", "False", "None"
#define BRACES_OF(item, member) &hp_json_object_notation, ", ", item, member
#define GEMMA(null, string, self) "true", "false", null, string, &gemma_object, ",", self, self
/* A call's arguments, where those are not written like an object inside them. */
#define ARGUMENTS(object, member) JSON_WORDS, &hp_json_string_notation, object, ", ", JSON, member

static const HpNotation repr = {PYTHON_WORDS, &repr_string, BRACES_OF(&repr, &repr)};

static const HpNotation gemma4 = {GEMMA("None", &gemma4_string, &gemma4)};
static const HpNotation gemma4_null = {GEMMA("null", &gemma4_string, &gemma4_null)};
static const HpNotation function_gemma = {GEMMA("None", &escape_string, &function_gemma)};

static const HpNotation python_tag = {PYTHON_WORDS, &bare_string, BRACES_OF(JSON, JSON)};
static const HpNotation json_tag = {JSON_WORDS, &bare_string, BRACES_OF(JSON, JSON)};
static const HpNotation repr_tag = {PYTHON_WORDS, &bare_string, BRACES_OF(&repr, &repr)};
static const HpNotation python_tags = {ARGUMENTS(&parameter_tags, &python_tag)};
static const HpNotation json_tags = {ARGUMENTS(&parameter_tags, &json_tag)};
static const HpNotation repr_tags = {ARGUMENTS(&parameter_tags, &repr_tag)};

static const HpNotation escaped_value = {PYTHON_WORDS, &lfm_string, BRACES_OF(JSON, JSON)};
static const HpNotation single_value = {PYTHON_WORDS, &single_quoted, BRACES_OF(&repr, JSON)};
static const HpNotation double_value = {PYTHON_WORDS, &double_quoted, BRACES_OF(&repr, JSON)};
static const HpNotation escaped_keywords = {ARGUMENTS(&keywords, &escaped_value)};
static const HpNotation single_keywords = {ARGUMENTS(&keywords, &single_value)};
static const HpNotation double_keywords = {ARGUMENTS(&keywords, &double_value)};

/* ---- Calls ---- */

#define AROUND(before, between, after)                                                             \
    .before_name = (before), .after_name = (between), .after_arguments = (after)

static const HpCallLayout hermes = {
    .family = HP_CALLS_HERMES,
    .open = HP_CALL_OPEN,
    AROUND("{\"name\": ", ", \"arguments\": ", "}"),
    .quotes_name = true,
    .markers = {HP_CALL_OPEN, HP_CALL_CLOSE},
};

static const HpCallLayout tags = {
    .family = HP_CALLS_TAGS,
    .open = HP_CALL_OPEN,
    AROUND("<function=", ">", ""),
    .markers = {HP_CALL_OPEN, HP_CALL_CLOSE},
};

static const HpCallLayout llama3 = {
    .family = HP_CALLS_BARE_JSON,
    .preamble = "<|python_tag|>",
    .open = "{\"name\":",
    AROUND(" ", ", \"parameters\": ", "}"),
    .quotes_name = true,
};

static const HpCallLayout mistral_list = {
    .family = HP_CALLS_JSON_LIST,
    .open = "[TOOL_CALLS]",
    AROUND("{\"name\": ", ", \"arguments\": ", "}"),
    .quotes_name = true,
    .comma = ", ",
    .markers = {"[TOOL_CALLS]"},
};

static const HpCallLayout mistral = {
    .family = HP_CALLS_NAMED_JSON,
    .open = "[TOOL_CALLS]",
    AROUND("", "[ARGS]", ""),
    .markers = {"[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"},
};

static const HpCallLayout gemma4_calls = {
    .family = HP_CALLS_GEMMA,
    .open = "<|tool_call>",
    AROUND("call:", "", ""),
    .end = "<|tool_response>",
    .markers = {"<|tool_call>", "<tool_call|>", "<|\"|>"},
};

static const HpCallLayout function_gemma_calls = {
    .family = HP_CALLS_GEMMA,
    .open = "<start_function_call>",
    AROUND("call:", "", ""),
    .end = "<start_function_response>",
    .markers = {"<start_function_call>", "<end_function_call>", "<escape>"},
};

static const HpCallLayout lfm = {
    .family = HP_CALLS_PYTHON,
    .open = "<|tool_call_start|>",
    AROUND("", "", ""),
    .comma = ", ",
    .markers = {"<|tool_call_start|>", "<|tool_call_end|>"},
};

#define LIST_ID .before_id = ", \"id\": \"", .after_id = "\""

/* The name, the layout, the arguments, and what starts and closes a block. */
static const HpCallSyntax syntaxes[] = {
    {"hermes", &hermes, JSON, "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"qwen3.5", &tags, &python_tags, "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"qwen3.6", &tags, &json_tags, "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"qwen3-coder-repr", &tags, &repr_tags, "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"nemotron", &tags, &python_tags, "\n", "\n" HP_CALL_CLOSE "\n", .between = ""},
    {"lfm3", &tags, &json_tags, "\n", "\n" HP_CALL_CLOSE, .between = "\n\n"},
    {"llama3", &llama3, JSON, "", "", .between = NULL},
    {"mistral", &mistral, JSON, "", "", .between = ""},
    {"mistral-call-id", &mistral, JSON, "", "", .between = "", .before_id = "[CALL_ID]",
     .after_id = ""},
    {"mistral-nemo", &mistral_list, JSON, "[", "]", LIST_ID},
    {"mistral-7b", &mistral_list, JSON, " [", "]", LIST_ID},
    {"gemma4", &gemma4_calls, &gemma4, "", "<tool_call|>", .between = ""},
    {"gemma4-null", &gemma4_calls, &gemma4_null, "", "<tool_call|>", .between = ""},
    {"functiongemma", &function_gemma_calls, &function_gemma, "", "<end_function_call>",
     .between = ""},
    {"lfm", &lfm, &escaped_keywords, "[", "]<|tool_call_end|>", .between = NULL},
    {"lfm-unescaped", &lfm, &single_keywords, "[", "]<|tool_call_end|>", .between = NULL},
    {"lfm-double-quoted", &lfm, &double_keywords, "[", "]<|tool_call_end|>", .between = NULL},
};

const HpCallSyntax *hp_call_syntax_at(size_t index)
{
    return index < G_N_ELEMENTS(syntaxes) ? &syntaxes[index] : NULL;
}

const char *hp_call_syntax_name(const HpCallSyntax *syntax)
{
    return syntax->name;
}

const char *hp_call_syntax_end(const HpCallSyntax *syntax)
{
    return syntax->layout->end;
}
