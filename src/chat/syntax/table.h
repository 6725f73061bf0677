/* A row of the table of syntaxes. A reply's calls stand in blocks:
 *
 *     block = open start call (comma call)* close
 *     call  = before_name NAME after_name ARGUMENTS after_arguments
 *
 * These texts are exact, for writing and for constraining. Parsers also take other white space. */
#pragma once

#include "chat/syntax/notation.h"
#include "chat/syntax/syntax.h"

enum { HP_MAX_MARKERS = 3, HP_CALL_ID_LENGTH = 9 };

/* Which parser reads it. */
typedef enum {
    HP_CALLS_HERMES,
    HP_CALLS_TAGS,
    HP_CALLS_BARE_JSON, /* the whole reply is one call, so `open` counts only at its start */
    HP_CALLS_JSON_LIST,
    HP_CALLS_NAMED_JSON,
    HP_CALLS_GEMMA,
    HP_CALLS_PYTHON,
} HpCallFamily;

typedef struct {
    HpCallFamily family;
    const char *open; /* its first byte occurs in it only once */
    const char *before_name, *after_name, *after_arguments;
    bool quotes_name;
    const char *comma; /* NULL if a block holds one call */
    const char *end;   /* as hp_call_syntax_end gives it */
    /* A control token that a model may put before `open`, though the template doesn't. */
    const char *preamble;
    /* What a tokenizer may have as control tokens. A call holds no others. */
    const char *markers[HP_MAX_MARKERS];
} HpCallLayout;

struct HpCallSyntax {
    const char *name;
    const HpCallLayout *layout;
    const HpNotation *arguments;
    const char *start, *close;
    const char *between; /* two blocks; NULL if a reply has only one */
    /* A call may have an id of letters and digits: after its arguments in a JSON list, and
     * otherwise after its name. Both are NULL if it can't. */
    const char *before_id, *after_id;
};

/* A new list of {"name", "arguments"} from a text such as "[f(a=1), g()]"; NULL for any other. */
json_t *hp_python_calls_new(const char *text);
