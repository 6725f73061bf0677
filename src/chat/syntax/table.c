/* The syntaxes, as the models' own chat templates write them. */
#include "chat/syntax/table.h"

#include "chat/calls.h"

/* ---- Values ---- */

#define JSON_WORDS "true", "false", "null"
#define PYTHON_WORDS "True", "False", "None"
#define JSON (&hp_json_notation)
#define BRACES (&hp_json_object_notation)

/* A call's arguments, where those are not written like an object inside them. */
#define ARGUMENTS(object, ...)                                                                     \
    &(const HpNotation)                                                                            \
    {                                                                                              \
        JSON_WORDS, &hp_json_string_notation, &(object), ", ", JSON, &(const HpNotation)           \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static const HpStringNotation repr_string = {"'", "'", .escaping = HP_ESCAPE_REPR};
static const HpNotation repr = {PYTHON_WORDS, &repr_string, BRACES, ", ", &repr, &repr};

static const HpStringNotation bare_string = {NULL, "\n</parameter>", .escaping = HP_ESCAPE_NONE};
/* The newline between two parameters counts as the start of the second. */
static const HpObjectNotation parameter_tags = {
    "", "\n", "\n</parameter>", "", "\n</function>", "\n<parameter=", '>', .not_in_key = "<>"};
#define TAGS(words, inner)                                                                         \
    ARGUMENTS(parameter_tags, words, &bare_string, BRACES, ", ", inner, inner)

static const HpObjectNotation gemma_object = {
    "{", "", "", ",", "}", "", ':', .not_in_key = ":,{}[]<\"", .is_sorted = true};
static const HpStringNotation gemma4_string = {"<|\"|>", "<|\"|>", .escaping = HP_ESCAPE_NONE},
                              escape_string = {"<escape>", "<escape>", .escaping = HP_ESCAPE_NONE};
#define GEMMA(self, null, string)                                                                  \
    {                                                                                              \
        "true", "false", null, &(string), &gemma_object, ",", self, self                           \
    }
static const HpNotation gemma4 = GEMMA(&gemma4, "None", gemma4_string),
                        gemma4_null = GEMMA(&gemma4_null, "null", gemma4_string),
                        function_gemma = GEMMA(&function_gemma, "None", escape_string);

static const HpObjectNotation keywords = {"(", "", "",  ", ",
                                          ")", "", '=', .not_in_key = "=,(){}[]<'\" "};
static const HpStringNotation escaped_string = {"'", "'", .escaping = HP_ESCAPE_LINES},
                              single_quoted = {"'", "'", HP_ESCAPE_NONE, ",)"},
                              double_quoted = {"\"", "\"", HP_ESCAPE_NONE, ",)"};
#define KEYWORDS(string, item)                                                                     \
    ARGUMENTS(keywords, PYTHON_WORDS, &(string), BRACES, ", ", item, JSON)

/* ---- Calls ---- */

static const HpCallLayout hermes = {HP_CALLS_HERMES,
                                    HP_CALL_OPEN,
                                    "{\"name\": ",
                                    ", \"arguments\": ",
                                    "}",
                                    .quotes_name = true,
                                    .markers = {HP_CALL_OPEN, HP_CALL_CLOSE}};
static const HpCallLayout tags = {
    HP_CALLS_TAGS, HP_CALL_OPEN, "<function=", ">", "", .markers = {HP_CALL_OPEN, HP_CALL_CLOSE}};
static const HpCallLayout llama3 = {HP_CALLS_BARE_JSON,          "{\"name\":", " ",
                                    ", \"parameters\": ",        "}",          .quotes_name = true,
                                    .preamble = "<|python_tag|>"};
static const HpCallLayout mistral_list = {HP_CALLS_JSON_LIST,
                                          "[TOOL_CALLS]",
                                          "{\"name\": ",
                                          ", \"arguments\": ",
                                          "}",
                                          .quotes_name = true,
                                          .comma = ", ",
                                          .markers = {"[TOOL_CALLS]"}};
static const HpCallLayout mistral = {HP_CALLS_NAMED_JSON,
                                     "[TOOL_CALLS]",
                                     "",
                                     "[ARGS]",
                                     "",
                                     .markers = {"[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"}};
static const HpCallLayout gemma4_calls = {HP_CALLS_GEMMA,
                                          "<|tool_call>",
                                          "call:",
                                          "",
                                          "",
                                          .end = "<|tool_response>",
                                          .markers = {"<|tool_call>", "<tool_call|>", "<|\"|>"}};
static const HpCallLayout function_gemma_calls = {
    HP_CALLS_GEMMA,
    "<start_function_call>",
    "call:",
    "",
    "",
    .end = "<start_function_response>",
    .markers = {"<start_function_call>", "<end_function_call>", "<escape>"}};
static const HpCallLayout lfm = {HP_CALLS_PYTHON,
                                 "<|tool_call_start|>",
                                 "",
                                 "",
                                 "",
                                 .comma = ", ",
                                 .markers = {"<|tool_call_start|>", "<|tool_call_end|>"}};

#define LIST_ID .before_id = ", \"id\": \"", .after_id = "\""
#define LFM_BLOCK "[", .close = "]<|tool_call_end|>"

static const HpCallSyntax syntaxes[] = {
    {"hermes", &hermes, JSON, "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"qwen3.5", &tags, TAGS(PYTHON_WORDS, JSON), "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"qwen3.6", &tags, TAGS(JSON_WORDS, JSON), "\n", "\n" HP_CALL_CLOSE, .between = "\n"},
    {"qwen3-coder-repr", &tags, TAGS(PYTHON_WORDS, &repr), "\n", "\n" HP_CALL_CLOSE,
     .between = "\n"},
    {"nemotron", &tags, TAGS(PYTHON_WORDS, JSON), "\n", "\n" HP_CALL_CLOSE "\n", .between = ""},
    {"lfm3", &tags, TAGS(JSON_WORDS, JSON), "\n", "\n" HP_CALL_CLOSE, .between = "\n\n"},
    {"llama3", &llama3, JSON, "", .close = ""},
    {"mistral", &mistral, JSON, "", "", .between = ""},
    {"mistral-call-id", &mistral, JSON, "", "", "", "[CALL_ID]", ""},
    {"mistral-nemo", &mistral_list, JSON, "[", "]", LIST_ID},
    {"mistral-7b", &mistral_list, JSON, " [", "]", LIST_ID},
    {"gemma4", &gemma4_calls, &gemma4, "", "<tool_call|>", .between = ""},
    {"gemma4-null", &gemma4_calls, &gemma4_null, "", "<tool_call|>", .between = ""},
    {"functiongemma", &function_gemma_calls, &function_gemma, "", "<end_function_call>",
     .between = ""},
    {"lfm", &lfm, KEYWORDS(escaped_string, JSON), LFM_BLOCK},
    {"lfm-unescaped", &lfm, KEYWORDS(single_quoted, &repr), LFM_BLOCK},
    {"lfm-double-quoted", &lfm, KEYWORDS(double_quoted, &repr), LFM_BLOCK},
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
