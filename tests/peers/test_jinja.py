"""The interpreter of chat templates, against jinja2 as transformers configures it."""

import copy
import json
import os
import random
import re
import subprocess
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
from programs import BUILD
from transformers.utils import chat_template_utils

TRL = Path(find_spec("trl").origin).parent
TEMPLATES = {path.stem: path.read_text() for path in sorted(TRL.glob("chat_templates/*.jinja"))}

# This tries every setting and expression, and not a sample. jinja2 then takes over a minute.
IS_THOROUGH = bool(os.environ.get("HAIRPIN_THOROUGH"))

# Only the input has these characters, so none may come out trusted.
MARKER = "\u2603\u2604"
ODD = (
    f" \u00a0\n{MARKER}<|im_end|> <eos> \"a\" 'b' \\n {{{{ x }}}} &<>%s\r\n\t\x01\x7f"
    f"\u00e9\u00df\u200b\U0001f600 {MARKER}\u2028\x1f\u3000\n"
)
TOKENS = {"bos_token": "<BOS>", "eos_token": "<EOS>"}
SPECIAL_TOKEN = re.compile(
    rf"<[|\uff5c][^<>\s{MARKER}]+>|<\w+\|>|<(?:start|end)_of_turn>|\[/?INST\]|<[BE]OS>"
)


class FixedClock(datetime):
    @classmethod
    def now(cls, tz=None):
        return cls(2024, 7, 26)


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr(chat_template_utils, "datetime", FixedClock)


def ours(sources, inputs):
    """A list of results for each source."""
    job = json.dumps({"templates": sources, "inputs": inputs}).encode()
    output = subprocess.run([BUILD / "tests" / "jinja"], input=job, capture_output=True, check=True)
    lines = [json.loads(line) for line in output.stdout.splitlines()]
    assert len(lines) == len(sources) * len(inputs)
    return [lines[i : i + len(inputs)] for i in range(0, len(lines), len(inputs))]


def theirs(source, inputs):
    """The text, or the exception, for each input."""
    try:
        template = chat_template_utils._compile_jinja_template(source)
    except Exception as error:
        return [error] * len(inputs)
    results = []
    for each in inputs:
        try:
            results.append(template.render(**each["trusted"], **each["plain"]))
        except Exception as error:
            results.append(error)
    return results


def agree(result, expected):
    if isinstance(expected, str):
        return result.get("text") == expected and not set(MARKER) & set(result["trusted"])
    if type(expected).__name__ == "TemplateError":  # from raise_exception
        return re.sub(r"^line \d+: ", "", result.get("error", "")) == str(expected)
    return "error" in result


# ---- Real templates ----


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments, call_id=None):
    made = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return made | ({"id": call_id} if call_id else {})


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def tools_with(text):
    point = {"x": {"type": "number"}, "Label": {"type": ["string", "null"], "nullable": True}}
    properties = {
        "query": {"type": "string", "description": text, "enum": ["a", text]},
        "limit": {"type": "integer", "description": "How many", "default": 10, "minimum": 0.5},
        "tags": {"type": "array", "description": "Tags", "items": {"type": "string"}},
        "At": {"type": "object", "description": "Where", "properties": point, "required": ["x"]},
        "path": {"type": "array", "items": {"type": "object", "properties": point}},
        f"either{MARKER}": {"oneOf": [{"type": "boolean"}, {"type": "string"}], "description": ""},
    }
    return [tool(f"find{MARKER}", text, properties, ["query"]), tool("stop", "Stops.", {}, [])]


def conversations_with(text):
    """Pairs of messages and tools."""
    system, user, reply = say("system", text), say("user", text), say("assistant", text)
    name, tools = f"find{MARKER}", tools_with(text)
    arguments = {
        "query": text,
        "limit": 10**20,
        "tags": ["a", text],
        "At": {"x": 1e-7, "Label": None, "y": 2.0},
        f"either{MARKER}": True,
    }

    def calling(*calls, content="", **more):
        return say("assistant", content, tool_calls=list(calls), **more)

    first, second = call(name, arguments, "abcDEF123"), call("stop", {}, "abcDEF456")
    results = [
        say("tool", text, tool_call_id="abcDEF123", name=name),
        say("tool", '{"a": 1}', tool_call_id="abcDEF456", name="stop"),
    ]
    unnamed = [calling(call(name, arguments), call("stop", {})), *[say("tool", text)] * 2]
    thinking = {"reasoning_content": text, "thinking": text}
    inline = say("assistant", f"<think>\n{text}\n</think>\n\n{text}")
    parts = [{"type": "text", "text": text}]
    spelt = call(name, json.dumps(arguments, ensure_ascii=False), "abcDEF123")
    return [
        ([user], None),
        ([system, user, reply, user], None),
        ([user, reply, user, reply], None),
        ([system, user], tools),
        ([user, calling(first), results[0], reply, user], tools),
        ([system, user, calling(first, second, content=text), *results, reply], tools),
        ([user, *unnamed], tools),
        ([user, calling(spelt), results[0]], tools),
        ([user, {"role": "assistant", "tool_calls": [first]}, results[0]], tools),
        ([user, calling(first, **thinking), results[0], reply | thinking], tools),
        ([user, reply | {"reasoning_content": text}, user, reply | {"thinking": text}], None),
        ([system, user, inline, user, inline], None),
        ([say(role, parts) for role in ("system", "user", "assistant", "user")], None),
        ([say("developer", text), user, say("assistant", ""), system, say(MARKER, text)], None),
    ]


def chat_inputs():
    """Each conversation with and without a generation prompt, as enable_thinking takes turns."""
    switches = [{}, {"enable_thinking": True}, {"enable_thinking": False}]
    return [
        {
            "trusted": TOKENS | {"add_generation_prompt": prompts} | switch,
            "plain": {"messages": messages, "tools": tools, "documents": None},
        }
        for t, text in enumerate([f"Some {MARKER} text.", ODD])
        for i, (messages, tools) in enumerate(conversations_with(text))
        for prompts in (False, True)
        for s, switch in enumerate(switches)
        if IS_THOROUGH or (prompts == (i + t) % 2 and s == (i + t) % 3)
    ]


def own_tokens(text):
    """The special tokens in a text, but for the one that ODD plants."""
    return SPECIAL_TOKEN.findall(text.replace("<|im_end|> <eos>", ""))


def test_trl_templates_render_as_in_transformers():
    assert len(TEMPLATES) > 200
    inputs, wrong = chat_inputs(), []
    n_rendered = n_tokens = 0
    all_results = ours(list(TEMPLATES.values()), inputs)
    for (name, source), results in zip(TEMPLATES.items(), all_results, strict=True):
        assert any("text" in result for result in results), (name, results[0])
        for i, (result, expected) in enumerate(zip(results, theirs(source, inputs), strict=True)):
            if not agree(result, expected):
                wrong.append((name, i, result, expected))
            elif "text" in result:
                tokens = own_tokens(result["text"])
                if tokens != SPECIAL_TOKEN.findall(result["trusted"].replace("\0", " ")):
                    wrong.append((name, i, result, tokens))
                n_rendered += 1
                n_tokens += len(tokens)
    print(f"{len(TEMPLATES)} templates, {len(inputs)} inputs, {n_rendered} texts")
    if wrong:
        pytest.fail(f"{len(wrong)} differ, in {sorted({each[0] for each in wrong})}: {wrong[0]}")
    assert n_rendered > len(TEMPLATES) * len(inputs) / 2 and n_tokens > n_rendered


# ---- Small programs ----

VARIABLES = {
    "trusted": {},
    "plain": {
        "s": f" {MARKER} a,b  \u00c9\u00df\u00a0",
        "odd": ODD,
        "xs": [3, 1, 2, 1],
        "words": ["b", "A", MARKER, "a"],
        "d": {"b": 1, "A": [None, 2.5], "items": MARKER, MARKER: {"k": "it's"}},
        "rows": [{"n": 2, "t": "x", "o": {"p": 1}}, {"n": 1, "t": MARKER}, {"n": 2, "t": "Y"}],
    },
}
OPERANDS = """0 1 (-7) 3 2.5 (-0.5) 1e16 true false none missing '' 'a' '12' '1.5' '%s' s odd xs
    words d rows [] {} (1,'a') [1,[2]] {1:2} ('<'|safe) (xs|select('odd'))"""
OPERATORS = "+ - * / // % ~ == != < <= > >= in and or"
SUFFIXES = """|abs |capitalize |length |default('z') |default('z',true) |e |float |int |int(7)
    |indent |indent(2,true,true) |lower |upper |title |replace('a','<') |replace('','-',2) |round
    |round(1,'floor') |string |trim |trim('a1') |tojson |tojson(indent=2) |tojson(true)
    |tojson(sort_keys=true,separators=(',',':')) |format(1) |dictsort |dictsort(true,reverse=true)
    |first |last |items|list |join |join('-') |join(',','t') |list |map('string')|list |max |min
    |map(attribute='o.p',default=0)|list |reject|list |select('string')|list |reverse|list |sum
    |selectattr('n','eq',2)|list |rejectattr('o')|list |sort |sort(true,attribute='n,t')
    |unique|list |unique(attribute='n')|list [0] [-1] [9] ['b'] [1:] [:-1] [::-1] [-3:9:2] .b
    .strip() .lstrip('1') .rstrip() .split() .split(',') .split(none,1) .rsplit(none,1)
    .rsplit('a',1) .splitlines() .startswith(('a','1')) .endswith('2') .find('a') .rfind('b',1)
    .count('a') .index(1) .replace('a','b') .title() .isdigit() .isspace() .isalpha() .islower()
    .partition(',') .rpartition('a') .removeprefix('1') .join(words) .get('b') .get('z',1)
    .keys()|list .values()|list .items()|list .append(1) .copy()"""
TESTS = """defined undefined none boolean true false integer float number string mapping sequence
    iterable callable odd even divisibleby(3) in(xs) sameas(true) eq(1) lt(2) escaped"""

PROGRAMS = r"""
{{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ 2 ** -1 }} {{ 1 + 2 * 3 ~ 4 if 0 else 1 < 2 < 3 }} {{ 1 - -1 }}
{{ 1_0 }} {{ 0x1F }} {{ 0o17 }} {{ 0b11 }} {{ 1e3 }} {{ 1.5E-7 }} {{ 0.1 + 0.2 }} {{ -0.0 }}
{{ 'a' "b" }} {{ '\x41\u00e9\U0001F600\101\q\'\n' }} {{ d.A.1 }} {{ 1, 2 }} {{ (1,) }} {{ () }}
{{ 'x' if false }}|{{ ('x' if false) is defined }} {{ not 1 in xs }} {{ {'a': {'b': 1}} }}
{{ '%5s|%-5s|%05d|%+.2f|%x|%r|%%|%.1s|%d' % (s, 'b', -42, 2.345, 255, s, 'xy', 2.9) }}
{{ '%(b)s %(A)r' % d }} {{ '{} {!r} {x} {{}}'.format(s, odd, x=1) }} {{ '{1}{0}'.format(1, 2) }}
{{ '{:03d}|{:.2f}|{:>4}|{:4}|{:4}'.format(7, 2.5, 'a', 'b', 3) }}
{{ 2.675|round(2) }} {{ 0.5|round }} {{ ' 1_0 '|int }} {{ 'ff'|int(base=16) }} {{ 'nan'|float }}
{{ 'ΟΔΟΣ Σ'|lower }} {{ 'ßa ǆa'.title() }} {{ "it's a-b (c"|title }} {{ 'İ'|lower }}
{{ strftime_now('%d %b %Y|%Y-%m-%d|%A %B %-d|%H:%M:%S %p|%j %y%z%%') }}
{{ range(3)|list }} {{ range(5, 0, -2)|list }} {{ range(2, 2)|length }} {{ range(9)[-2] }}
{{ range(100001) }}
{{ dict(d, z=1) }} {{ dict([(1, 2)]) }} {{ d.items is callable }} {{ d['items'] }} {{ d.pop }}
{{ {}['keys'] is defined }} {{ d == dict(d) }} {{ {1: 2, 1.0: 3, none: 4, true: 5}|tojson }}
{{ dict(d, **{s: 1}) }} {{ range(*xs[1:3])|list }} {{ s.split(*[','], **{'maxsplit': 1}) }}
{{ ['<'|safe|last, '<'|safe|first] }} {{ 1e16 // 3 }}
{{ raise_exception('No ' ~ xs) }}
{% if false %}{{ 1|nosuch }}{% endif %}{{ 1|nosuch if false }}ok
{{ 1|nosuch }}
{% set x = 1 %}{% for i in xs %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{{ i }}
{% for i in xs %}{% if i == 3 %}{% set y = i %}{% endif %}[{{ y }}]{% endfor %}
{% macro m() %}{{ i }}{{ x }}{% endmacro %}{% set x = 1 %}{% for i in xs %}{{ m() }}{% endfor %}
{% macro m(a, b=a ~ '!', c=3) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) + m(c=s) + m(1, 2) }}
{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}
{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}
{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{{ n }}{% endmacro %}{{ f(40) }}
{% for i in xs %}{% macro m() %}{{ i }}{{ loop.index }}{% endmacro %}{{ m() }}{% endfor %}
{% for i in xs if i > 1 %}{{ loop.index }}/{{ loop.length }}{{ loop.last }}{% endfor %}
{% for i in xs %}{{ loop.previtem }}-{{ loop.nextitem }}{{ loop.revindex }}{% endfor %}
{% for i in xs %}{{ loop.cycle('a', 'b') }}{{ loop.changed(i > 1) }}{{ loop['first'] }}{% endfor %}
{% set n = namespace(a=0) %}{% for i in xs if n.a < 4 %}{% set n.a = n.a + i %}{{ i }}{% endfor %}
{% for i in xs %}{% for j in xs if loop.first %}{{ loop.index }}{% endfor %}{% endfor %}
{% for i in xs %}{% if i < 2 %}{% continue %}{% elif i < 3 %}{% break %}{% endif %}{{i}}{% endfor %}
{% for i in [] %}a{% else %}b{% endfor %}{% for i in xs %}{% break %}{% else %}c{% endfor %}
{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}
{% set a, b = xs %}
{% set g = xs|select %}{{ g|first }}{{ g|list }}{{ g|list }}
{% set a = s + 'x' %}{% set b = a + 'y' %}{% set c = a + 'z' %}{{ a }}{{ b }}{{ c }}{{ b + b }}
{% set a = xs + [5] %}{% set b = a + [6] %}{% set c = a + [7] %}{{ a }}{{ b }}{{ c }}{{ b + b }}
{% set t | upper | trim %} a{% set u = 1 %}{{ s }} {% endset %}{{ t }}{{ u }}
{% filter upper %}a{{ s }}{% endfilter %}{% with a = 1, s = s ~ 2 %}{{ s }}{% endwith %}{{ a }}
{% generation %}{% set z = 1 %}{{ z }}{% endgeneration %}{{ z }}
{% set d.x = 1 %}
{% set n = namespace(_a=1) %}
{% set n = namespace({'a': 1}, b=2) %}{% set n.c %}x{% endset %}{{ n.a }}{{ n['b'] }}{{ n.c }}
{% break %}
{% if 1 %}
{% endif %}
{{ (1 }}
{{ 1 +}}
{# open
""".strip().splitlines()


def compare(sources, may_be_unsupported=()):
    wrong, n_rendered = [], 0
    for source, [result] in zip(sources, ours(sources, [VARIABLES]), strict=True):
        [expected] = theirs(source, [copy.deepcopy(VARIABLES)])  # its indent changes a list
        n_rendered += "text" in result
        is_excused = any(cause in result.get("error", "") for cause in may_be_unsupported)
        if not agree(result, expected) and not is_excused:
            wrong.append(f"{source!r}: {result} against {expected!r}")
    if wrong:
        pytest.fail("\n".join([f"{len(wrong)} differ", *wrong[:60]]))
    return n_rendered


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_programs_run_as_in_jinja2():
    assert compare(PROGRAMS) >= 35


def test_expressions_evaluate_as_in_jinja2():
    rng = random.Random(1)
    operands, operators = OPERANDS.split(), [*OPERATORS.split(), "not in"]
    suffixes = SUFFIXES.split() + [f" is {test}" for test in TESTS.split()]
    cases = [(a, suffix, "0") for a in operands for suffix in suffixes]
    cases += [(a, f" {op} b", b) for a in operands for op in operators for b in operands]
    # jinja2 folds constants by rules of their own. In a list, a value shows its type too.
    sources = [
        f"{{% set a, b = {a}, {b} %}}{{{{ [a{rest}] }}}}"
        for a, rest, b in (cases if IS_THOROUGH else rng.sample(cases, 800))
    ]
    left_out = ["printing a generator", "past 64 bits", "a format that is marked safe"]
    assert compare(sources, left_out) > len(sources) / 3


def test_white_space_is_dropped_as_in_jinja2():
    rng = random.Random(2)
    texts = ["", "", " ", "\n", "\t ", "\n  ", " \n\n", "a", "a ", "\r\n", "\r", "\u00a0", "{ "]

    def text():
        return rng.choice(texts) + rng.choice(texts)

    def tag(opener, words, closer, closing_signs=("", "", "-", "+")):
        signs = rng.choice(["", "", "-", "+"]), rng.choice(closing_signs)
        return f"{opener}{signs[0]} {words} {signs[1]}{closer}{text()}"

    def piece():
        return rng.choice(
            [
                tag("{{", "1", "}}", ("", "-")),
                tag("{#", "note", "#}"),
                tag("{%", "if true", "%}") + tag("{%", "endif", "%}"),
                tag("{%", "raw", "%}", ("", "-")) + "{{ 1 }}" + text() + tag("{%", "endraw", "%}"),
            ]
        )

    assert compare([text() + piece() + piece() + piece() for _ in range(300)]) == 300
