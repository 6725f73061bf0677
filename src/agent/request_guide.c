#include "agent/request_guide.h"

#include "agent/tool_schemas.h"
#include "net/api/api.h"

#include <stdlib.h>

/* ---- What can be promised ---- */

/* The reply's schema in the form of a list of tools, which is empty if there is none. */
static json_t *schema_as_tools_new(const HpRequest *request)
{
    if (!request->schema || request->must_call)
        return json_array();
    return json_pack("[{s:{s:s, s:O, s:b}}]", "function", "name", "the reply", "parameters",
                     request->schema, "strict", request->is_schema_strict);
}

/* JSON Schema makes "format" a mere annotation. */
static bool check_strict(const json_t *tools, const char *noun, GError **error)
{
    g_autoptr(json_t) strict = json_array(), found = json_object();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (json_is_true(json_object_get(json_object_get(tool, "function"), "strict")))
            json_array_append(strict, tool);
    }
    hp_tools_find_unenforced(strict, found);
    json_object_del(found, "format");
    g_autofree char *keywords = hp_unenforced_text_dup(found);
    return !keywords || hp_fail(error, HP_ERROR_UNSUPPORTED,
                                "a strict %s has schema keywords that this server can't enforce: "
                                "%.400s. Leave out those, or \"strict\"",
                                noun, keywords);
}

static bool needs_guided_calls(const HpRequest *request)
{
    return json_array_size(request->callable) > 0 &&
           (request->must_call || request->is_strict || request->schema);
}

bool hp_request_guide_check(const HpModel *model, const HpRequest *request, const char **param,
                            GError **error)
{
    *param = "tools";
    if (needs_guided_calls(request) && !hp_chat_get_syntax(model->chat))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "this model's calls can't be constrained, which \"strict\", a tool_choice "
                       "other than auto, and tools beside a JSON schema all need");
    if (!check_strict(request->callable, "tool", error))
        return false;
    *param = request->api->schema_param;
    g_autoptr(json_t) schema = schema_as_tools_new(request);
    return check_strict(schema, "output format", error);
}

char *hp_request_unenforced_dup(const HpRequest *request)
{
    g_autoptr(json_t) found = json_object(), schema = schema_as_tools_new(request);
    hp_tools_find_unenforced(request->callable, found);
    hp_tools_find_unenforced(schema, found);
    return hp_unenforced_text_dup(found);
}

/* ---- Either of two guides ---- */

/* The first token need not tell calls from JSON, since Llama's calls are bare objects. So both
 * guides follow the reply, until it takes a token that one of them rules out. */
enum { CALLS, JSON, N_FORMS };

typedef struct {
    HpGuide *guide; /* NULL once the reply can't have this form */
    const HpToken *allowed;
    size_t n_allowed;
} Form;

typedef struct {
    HpGuide guide;
    Form forms[N_FORMS];
    GArray *allowed; /* by either */
} RequestGuide;

static void merge(const Form *a, const Form *b, GArray *ids)
{
    g_array_set_size(ids, 0);
    for (size_t i = 0, j = 0; i < a->n_allowed || j < b->n_allowed;) {
        HpToken from_a = i < a->n_allowed ? a->allowed[i] : G_MAXINT32,
                from_b = j < b->n_allowed ? b->allowed[j] : G_MAXINT32, id = MIN(from_a, from_b);
        g_array_append_val(ids, id);
        i += from_a == id;
        j += from_b == id;
    }
}

static const HpToken *allow(HpGuide *base, size_t *n_allowed)
{
    RequestGuide *guide = (RequestGuide *)base;
    bool is_free = false;
    for (Form *form = guide->forms; form < guide->forms + N_FORMS; form++) {
        form->n_allowed = 0;
        if (form->guide)
            form->allowed = form->guide->allow(form->guide, &form->n_allowed);
        is_free |= form->guide && form->n_allowed == 0;
    }
    merge(&guide->forms[CALLS], &guide->forms[JSON], guide->allowed);
    *n_allowed = is_free ? 0 : guide->allowed->len;
    return (const HpToken *)guide->allowed->data;
}

static int compare_ids(const void *a, const void *b)
{
    return *(const HpToken *)a - *(const HpToken *)b;
}

static bool form_takes(const Form *form, HpToken id)
{
    if (!form->guide)
        return false;
    bool is_allowed = form->n_allowed == 0 ||
                      bsearch(&id, form->allowed, form->n_allowed, sizeof id, compare_ids);
    return is_allowed && form->guide->take(form->guide, id);
}

static bool take(HpGuide *base, HpToken id)
{
    Form *forms = ((RequestGuide *)base)->forms;
    bool is_call = form_takes(&forms[CALLS], id), is_json = form_takes(&forms[JSON], id);
    if (is_call != is_json)
        g_clear_pointer(&forms[is_call ? JSON : CALLS].guide, hp_call_guide_free);
    return is_call || is_json;
}

static HpGuide *either_new_take(HpGuide *calls, HpGuide *json)
{
    if (!calls && !json)
        return NULL;
    RequestGuide *guide = g_new(RequestGuide, 1);
    *guide = (RequestGuide){{allow, take},
                            {[CALLS] = {.guide = calls}, [JSON] = {.guide = json}},
                            g_array_new(FALSE, FALSE, sizeof(HpToken))};
    return &guide->guide;
}

HpGuide *hp_request_guide_new(const HpModel *model, const HpSortedVocab *vocab,
                              const HpRequest *request, bool constrain)
{
    bool guides_calls = json_array_size(request->callable) > 0 && hp_chat_get_syntax(model->chat) &&
                        (constrain || needs_guided_calls(request));
    bool starts_with_call = request->must_call || request->schema;
    return either_new_take(
        guides_calls ? hp_call_guide_new(vocab, request->callable, starts_with_call) : NULL,
        request->schema && !request->must_call ? hp_json_guide_new(vocab, request->schema) : NULL);
}

HpGuide *hp_request_guide_dup(const HpGuide *guide)
{
    if (!guide)
        return NULL;
    const Form *forms = ((const RequestGuide *)guide)->forms;
    return either_new_take(forms[CALLS].guide ? hp_call_guide_dup(forms[CALLS].guide) : NULL,
                           forms[JSON].guide ? hp_call_guide_dup(forms[JSON].guide) : NULL);
}

void hp_request_guide_free(HpGuide *guide)
{
    RequestGuide *own = (RequestGuide *)guide;
    if (!own)
        return;
    for (size_t i = 0; i < N_FORMS; i++)
        hp_call_guide_free(own->forms[i].guide);
    g_array_unref(own->allowed);
    g_free(own);
}
