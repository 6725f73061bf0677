#include "env/browser/input.h"

#define ANNOUNCE(element)                                                                          \
    "for (const type of ['input', 'change']) " element                                             \
    ".dispatchEvent(new Event(type, {bubbles: true}));"

enum { CONTROL = 2 };

static json_t *naming(int node)
{
    return json_pack("{si}", "backendNodeId", node);
}

bool hp_input_reveal(HpTab *tab, int node, GError **error)
{
    return hp_tab_do_take(tab, "DOM.scrollIntoViewIfNeeded", naming(node), error);
}

bool hp_input_scroll_to_end(HpTab *tab, bool is_down, GError **error)
{
    g_autoptr(json_t) value = hp_tab_evaluate(tab,
                                              is_down ? "scrollTo({top: 1e7, behavior: 'instant'})"
                                                      : "scrollTo({top: 0, behavior: 'instant'})",
                                              error);
    return value != NULL;
}

static json_t *mouse_event(const char *type, double x, double y, bool is_button)
{
    return json_pack("{ss sf sf ss si}", "type", type, "x", x, "y", y, "button",
                     is_button ? "left" : "none", "clickCount", is_button);
}

bool hp_input_click(HpTab *tab, int node, GError **error)
{
    hp_tab_post_take(tab, "DOM.scrollIntoViewIfNeeded", naming(node));
    g_autoptr(json_t) result = hp_tab_call_take(tab, "DOM.getContentQuads", naming(node), error);
    if (!result)
        return false;
    const json_t *quad = json_array_get(json_object_get(result, "quads"), 0);
    if (!quad)
        return hp_fail(error, HP_ERROR_INPUT, "the element takes no room");
    double x = 0, y = 0;
    for (size_t corner = 0; corner < 4; corner++) {
        x += json_number_value(json_array_get(quad, 2 * corner)) / 4;
        y += json_number_value(json_array_get(quad, 2 * corner + 1)) / 4;
    }
    const char *method = "Input.dispatchMouseEvent";
    hp_tab_post_take(tab, method, mouse_event("mouseMoved", x, y, false));
    hp_tab_post_take(tab, method, mouse_event("mousePressed", x, y, true));
    return hp_tab_do_take(tab, method, mouse_event("mouseReleased", x, y, true), error);
}

/* `more` is added to the event of the key going down. */
static bool press_take(HpTab *tab, const char *key, const char *code, int number, json_t *more,
                       GError **error)
{
    json_t *up = json_pack("{ss ss ss si}", "type", "keyUp", "key", key, "code", code,
                           "windowsVirtualKeyCode", number);
    json_object_set_new(more, "type", json_string("keyDown"));
    json_object_update_missing(more, up);
    hp_tab_post_take(tab, "Input.dispatchKeyEvent", more);
    return hp_tab_do_take(tab, "Input.dispatchKeyEvent", up, error);
}

bool hp_input_type(HpTab *tab, int node, const char *text, GError **error)
{
    /* The click may have landed on something that covers the field. */
    if (!hp_input_click(tab, node, error) ||
        !hp_tab_do_take(tab, "DOM.focus", naming(node), error) ||
        !press_take(tab, "a", "KeyA", 'A',
                    json_pack("{si s[s]}", "modifiers", CONTROL, "commands", "selectAll"), error))
        return false;
    hp_tab_set_typed(tab, node, text);
    return *text ? hp_tab_do_take(tab, "Input.insertText", json_pack("{ss}", "text", text), error)
                 : press_take(tab, "Backspace", "Backspace", '\b', json_object(), error);
}

bool hp_input_press_enter(HpTab *tab, int node, GError **error)
{
    return hp_tab_do_take(tab, "DOM.focus", naming(node), error) &&
           press_take(tab, "Enter", "Enter", '\r', json_pack("{ss}", "text", "\r"), error);
}

static bool call_on(HpTab *tab, int node, const char *function, const char *argument,
                    GError **error)
{
    g_autoptr(json_t) result = hp_tab_call_take(tab, "DOM.resolveNode", naming(node), error);
    if (!result)
        return false;
    json_t *call = json_pack("{sO* ss s[{ss}] sb}", "objectId",
                             json_object_get(json_object_get(result, "object"), "objectId"),
                             "functionDeclaration", function, "arguments", "value", argument,
                             "userGesture", true);
    return hp_tab_do_take(tab, "Runtime.callFunctionOn", call, error);
}

bool hp_input_set(HpTab *tab, int node, const char *text, GError **error)
{
    return call_on(tab, node, "function (text) { this.value = text; " ANNOUNCE("this") "}", text,
                   error);
}

bool hp_input_select(HpTab *tab, int node, GError **error)
{
    return call_on(tab, node,
                   "function () { this.selected = true; " ANNOUNCE("this.closest('select')") "}",
                   "", error);
}
