/* Python's arithmetic and comparisons. */
#include "chat/jinja/operators.h"

#include <math.h>

G_NORETURN static void fail_overflow(Context *cx)
{
    fail_unsupported(cx, "computing with an integer past 64 bits is not supported");
}

static int64_t multiply(Context *cx, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        fail_overflow(cx);
    return product;
}

static int64_t power(Context *cx, int64_t base, int64_t exponent)
{
    int64_t result = 1;
    for (; exponent; exponent /= 2) {
        spend(cx, 1);
        if (exponent % 2)
            result = multiply(cx, result, base);
        if (exponent > 1)
            base = multiply(cx, base, base);
    }
    return result;
}

static int64_t compute_ints(Context *cx, Operator op, int64_t a, int64_t b)
{
    int64_t result;
    if (op == OP_ADD || op == OP_SUBTRACT) {
        if (op == OP_ADD ? __builtin_add_overflow(a, b, &result)
                         : __builtin_sub_overflow(a, b, &result))
            fail_overflow(cx);
        return result;
    }
    if (op == OP_MULTIPLY)
        return multiply(cx, a, b);
    if (op == OP_POWER)
        return power(cx, a, b);
    if (b == 0)
        fail(cx, "division by zero");
    if (b == -1) /* C traps on the lowest integer */
        return op == OP_MODULO ? 0 : multiply(cx, a, b);
    bool rounds_up = a % b && (a < 0) != (b < 0); /* C rounds toward zero, and Python down */
    return op == OP_MODULO ? a % b + (rounds_up ? b : 0) : a / b - rounds_up;
}

static double compute_floats(Context *cx, Operator op, double a, double b)
{
    if (op == OP_ADD || op == OP_SUBTRACT)
        return op == OP_ADD ? a + b : a - b;
    if (op == OP_MULTIPLY)
        return a * b;
    spend(cx, op == OP_DIVIDE ? 0 : 200); /* fmod is slow when exponents are far apart */
    if (op == OP_POWER) {
        double result = pow(a, b);
        if (!isfinite(result) && isfinite(a) && isfinite(b))
            fail(cx, "a power is not a finite real number");
        return result;
    }
    if (b == 0)
        fail(cx, "division by zero");
    if (op == OP_DIVIDE)
        return a / b;
    double rest = fmod(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) {
        rest += b;
        quotient -= 1;
    }
    if (op == OP_MODULO)
        return rest != 0 ? rest : copysign(0, b);
    double whole = floor(quotient); /* the division may have rounded to just below an integer */
    return quotient != 0 ? whole + (quotient - whole > 0.5) : copysign(0, a / b);
}

static Value concatenate(Context *cx, Value a, Value b)
{
    if (a.size)
        text_append(cx, &a, b);
    else
        a = b;
    a.flags &= ~IS_MARKUP;
    return a;
}

static Value add_strings(Context *cx, Value a, Value b)
{
    if (!((a.flags | b.flags) & IS_MARKUP))
        return concatenate(cx, a, b);
    Value sum = concatenate(cx, text_escape(cx, a), text_escape(cx, b));
    sum.flags |= IS_MARKUP;
    return sum;
}

static bool is_repeatable(Value value)
{
    return value.kind == V_STRING || value.kind == V_LIST || value.kind == V_TUPLE;
}

static Value repeat(Context *cx, Value value, int64_t n_times)
{
    Value result = value.kind == V_STRING ? EMPTY_STRING : (Value){.kind = value.kind};
    if (value.kind == V_STRING)
        text_append_repeated(cx, &result, value, n_times);
    for (int64_t i = 0; value.kind != V_STRING && value.size && i < n_times; i++)
        list_extend(cx, &result, value);
    result.flags |= value.flags & IS_MARKUP;
    return result;
}

G_NORETURN static void fail_operands(Context *cx, Operator op, Value a, Value b)
{
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (a.kind == V_UNDEFINED || a.kind == V_BIG_INT)
        value_fail_type(cx, a, "an operand");
    if (b.kind == V_UNDEFINED || b.kind == V_BIG_INT)
        value_fail_type(cx, b, "an operand");
    fail(cx, "%s can't be applied to %s and %s", signs[op], value_type_name(a), value_type_name(b));
}

Value operator_apply(Context *cx, Operator op, Value a, Value b)
{
    if (op == OP_CONCATENATE)
        return concatenate(cx, value_to_string(cx, a), value_to_string(cx, b));
    if (is_int(a) && is_int(b) && op != OP_DIVIDE && (op != OP_POWER || b.integer >= 0))
        return int_value(compute_ints(cx, op, a.integer, b.integer), a.mark & b.mark);
    if (is_number(a) && is_number(b))
        return float_value(compute_floats(cx, op, real_of(a), real_of(b)));
    if (op == OP_ADD && a.kind == V_STRING && b.kind == V_STRING)
        return add_strings(cx, a, b);
    if (op == OP_ADD && a.kind == b.kind && is_repeatable(a)) {
        list_extend(cx, &a, b);
        return a;
    }
    if (op == OP_MULTIPLY && is_repeatable(a) && is_int(b))
        return repeat(cx, a, b.integer);
    if (op == OP_MULTIPLY && is_int(a) && is_repeatable(b))
        return repeat(cx, b, a.integer);
    if (op == OP_MODULO && a.kind == V_STRING)
        return format_percent(cx, a, b);
    fail_operands(cx, op, a, b);
}

static bool contains(Context *cx, Value container, Value item)
{
    if (container.kind == V_STRING)
        return text_find(cx, container, value_need_string(cx, item), 0) != NOT_FOUND;
    if (container.kind == V_DICT)
        return dict_find(cx, container, value_need_hashable(cx, item)).kind != V_UNSET;
    Value list = list_from(cx, container);
    for (size_t i = 0; i < list.size; i++)
        if (value_equals(cx, list_get(cx, list, i), item))
            return true;
    return false;
}

bool operator_holds(Context *cx, Operator op, Value a, Value b)
{
    if (op == OP_EQUAL || op == OP_NOT_EQUAL)
        return value_equals(cx, a, b) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN)
        return contains(cx, b, a) == (op == OP_IN);
    int order = value_compare(cx, a, b);
    if (order == 0)
        return op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    return order == (op == OP_LESS || op == OP_LESS_EQUAL ? -1 : 1);
}
