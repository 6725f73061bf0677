/* What can follow `is`. */
#include "chat/jinja/operators.h"

#define TEST(name, condition)                                                                      \
    static Value test_##name(G_GNUC_UNUSED Context *cx, Value self,                                \
                             G_GNUC_UNUSED const Arguments *args)                                  \
    {                                                                                              \
        return bool_value(condition);                                                              \
    }

static bool has_remainder(Context *cx, Value dividend, Value divisor, int64_t remainder)
{
    Value found = operator_apply(cx, OP_MODULO, dividend, divisor);
    return value_equals(cx, found, int_value(remainder, PLAIN));
}

/* In Python, whatever has a length and can be indexed. */
static bool is_sequence(Value value)
{
    return value.kind == V_STRING || value.kind == V_DICT || value.kind == V_UNDEFINED ||
           (is_list_like(value) && value.kind != V_VIEW);
}

static bool is_same(Value a, Value b)
{
    return a.kind == b.kind && a.kind != V_UNDEFINED && a.size == b.size && a.integer == b.integer;
}

TEST(defined, self.kind != V_UNDEFINED)
TEST(undefined, self.kind == V_UNDEFINED)
TEST(none, self.kind == V_NONE)
TEST(boolean, self.kind == V_BOOL)
TEST(is_true, self.kind == V_BOOL && self.integer)
TEST(is_false, self.kind == V_BOOL && !self.integer)
TEST(integer, self.kind == V_INT || self.kind == V_BIG_INT)
TEST(float, self.kind == V_FLOAT)
TEST(number, is_number(self) || self.kind == V_BIG_INT)
TEST(string, self.kind == V_STRING)
TEST(escaped, self.flags &IS_MARKUP)
TEST(mapping, self.kind == V_DICT)
TEST(sequence, is_sequence(self))
TEST(iterable,
     is_sequence(self) || self.kind == V_VIEW || self.kind == V_GENERATOR || self.kind == V_LOOP)
TEST(callable, self.kind == V_UNDEFINED || self.kind == V_LOOP || self.kind == V_MACRO ||
                   self.kind == V_FUNCTION)
TEST(lower, text_has_case(cx, value_to_string(cx, self), LOWER))
TEST(upper, text_has_case(cx, value_to_string(cx, self), UPPER))
TEST(even, has_remainder(cx, self, int_value(2, PLAIN), 0))
TEST(odd, has_remainder(cx, self, int_value(2, PLAIN), 1))
TEST(divisibleby, has_remainder(cx, self, argument(args, 0), 0))
TEST(sameas, is_same(self, argument(args, 0)))
TEST(in, operator_holds(cx, OP_IN, self, argument(args, 0)))
TEST(eq, operator_holds(cx, OP_EQUAL, self, argument(args, 0)))
TEST(ne, operator_holds(cx, OP_NOT_EQUAL, self, argument(args, 0)))
TEST(lt, operator_holds(cx, OP_LESS, self, argument(args, 0)))
TEST(le, operator_holds(cx, OP_LESS_EQUAL, self, argument(args, 0)))
TEST(gt, operator_holds(cx, OP_GREATER, self, argument(args, 0)))
TEST(ge, operator_holds(cx, OP_GREATER_EQUAL, self, argument(args, 0)))

#define WITH_OTHER {"other"}, .n_required = 1

const Builtin jinja_tests[] = {
    {"boolean", .call = test_boolean},
    {"callable", .call = test_callable},
    {"defined", .call = test_defined},
    {"escaped", .call = test_escaped},
    {"even", .call = test_even},
    {"false", .call = test_is_false},
    {"float", .call = test_float},
    {"integer", .call = test_integer},
    {"iterable", .call = test_iterable},
    {"lower", .call = test_lower},
    {"mapping", .call = test_mapping},
    {"none", .call = test_none},
    {"number", .call = test_number},
    {"odd", .call = test_odd},
    {"sequence", .call = test_sequence},
    {"string", .call = test_string},
    {"true", .call = test_is_true},
    {"undefined", .call = test_undefined},
    {"upper", .call = test_upper},
    {"divisibleby", test_divisibleby, {"num"}, .n_required = 1},
    {"in", test_in, {"seq"}, .n_required = 1},
    {"sameas", test_sameas, WITH_OTHER},
    {"==", test_eq, WITH_OTHER},
    {"eq", test_eq, WITH_OTHER},
    {"equalto", test_eq, WITH_OTHER},
    {"!=", test_ne, WITH_OTHER},
    {"ne", test_ne, WITH_OTHER},
    {"<", test_lt, WITH_OTHER},
    {"lt", test_lt, WITH_OTHER},
    {"lessthan", test_lt, WITH_OTHER},
    {"<=", test_le, WITH_OTHER},
    {"le", test_le, WITH_OTHER},
    {">", test_gt, WITH_OTHER},
    {"gt", test_gt, WITH_OTHER},
    {"greaterthan", test_gt, WITH_OTHER},
    {">=", test_ge, WITH_OTHER},
    {"ge", test_ge, WITH_OTHER},
    {0},
};
