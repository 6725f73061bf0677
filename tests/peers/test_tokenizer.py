"""Token ids against the tokenizers library, on strings that no fixture was made from."""

import itertools
import json
import random
import unicodedata

import pytest
from programs import FIXTURES, results, run
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers
from tokenizers import pre_tokenizers as pre

from tools.fixtures.tokenizer_ids import ODD_SPACES, PLAIN, SPACES, assigned_ranges
from tools.fixtures.tokenizer_layouts import TAGS, assemble, train_model

RANGES = assigned_ranges()
# No vocabulary here merges this with anything. hairpin encodes plain text as going on from earlier
# text, which the library does for whatever follows this.
LEAD = "\x02"


def mixed_strings(tokenizer, n_strings):
    rng = random.Random(2)
    words = PLAIN.split(" ")
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    all_ids = range(tokenizer.get_vocab_size())

    def characters(first, last):
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 6)))

    def own_tokens():
        """These reach the long merges of a real vocabulary."""
        return tokenizer.decode(rng.choices(all_ids, k=3))

    kinds = [
        lambda: characters(*rng.choice(RANGES)),  # any script
        lambda: characters(0x1F300, 0x1F64F),  # emoji
        lambda: characters(0x20, 0x7E),
        lambda: str(rng.randrange(10 ** rng.randint(1, 12))),
        lambda: " " * rng.randint(1, 40),
        lambda: rng.choice([*SPACES, *ODD_SPACES, "▁", "<0x41>"]),
        lambda: unicodedata.normalize(rng.choice(["NFC", "NFD"]), rng.choice(words)),
        lambda: rng.choice(added),
        lambda: rng.choice(added)[:-1],
        own_tokens,
    ]
    texts = ("".join(kind() for kind in rng.choices(kinds, k=i % 16)) for i in range(n_strings))
    # Text is a C string, and it is UTF-8.
    return [text.encode(errors="replace").decode().replace("\0", "") for text in texts]


def plain_encoder(path):
    """The library's ids without the special tokens and the tags. It numbers the rest anew."""
    description = json.loads(path.read_text(encoding="utf-8"))
    ordinary = [
        token
        for token in description["added_tokens"]
        if not token["special"] and token["content"] not in TAGS
    ]
    plain = Tokenizer.from_str(json.dumps(description | {"added_tokens": ordinary}))
    old_ids = {plain.token_to_id(token["content"]): token["id"] for token in ordinary}
    return lambda text: [
        old_ids.get(i, i) for i in plain.encode(text, add_special_tokens=False).ids
    ]


def tokenize(path, texts):
    return zip(texts, results(run("tests/tokenize", path, lines=texts)), strict=True)


@pytest.fixture(params=["smollm2", "digits", "qwen", "qwen3_5", "llama", "gemma"])
def path(request):
    """Of a tokenizer that has no dummy prefix."""
    if request.param == "smollm2":
        return request.getfixturevalue("real_model") / "tokenizer.json"
    return FIXTURES / "text" / f"{request.param}.json"


def test_mixed_strings(path):
    tokenizer, encode_plain = Tokenizer.from_file(str(path)), plain_encoder(path)
    n_strings = 1_000 if path.stem in ("qwen3_5", "gemma") else 10_000
    for text, ours in tokenize(path, mixed_strings(tokenizer, n_strings)):
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        assert ours["trusted"] == ids, ascii(text)
        assert ours["plain"] == encode_plain(text), ascii(text)
        assert ours["decoded"] == tokenizer.decode(ids, skip_special_tokens=False), ascii(text)


REPLACE = normalizers.Replace(" ", "▁")
PREPEND = normalizers.Sequence([normalizers.Prepend("▁"), REPLACE])
DOUBLE = normalizers.Sequence([REPLACE, normalizers.Replace(Regex(r"\A▁"), "▁▁")])
# A normalizer, a pre-tokenizer, and whether they put a dummy prefix after added tokens.
PIPELINES = {
    "llama2": (PREPEND, None, True),
    "gemma": (REPLACE, None, False),
    "split-at-spaces": (None, pre.Split(" ", "merged_with_previous"), False),
    "converted-legacy": (DOUBLE, pre.Metaspace(split=False), True),
    "prepend-and-metaspace": (PREPEND, pre.Metaspace(prepend_scheme="first"), True),
    "nfc-and-digits": (
        normalizers.NFC(),
        pre.Sequence([pre.Metaspace(prepend_scheme="first"), pre.Digits(individual_digits=True)]),
        False,
    ),
} | {
    f"metaspace-{scheme}-{split}": (
        None,
        pre.Metaspace(prepend_scheme=scheme, split=split),
        scheme == "always",
    )
    for scheme, split in itertools.product(["always", "first", "never"], [True, False])
}
# The options of a BPE, and the byte tokens that it lacks.
MODELS = {
    "whole": ({}, []),
    "ignore-merges": ({"ignore_merges": True}, []),
    "fused-unk": ({}, ["<0xF0>", "<0xCC>", "<0x09>"]),
    "single-unk": ({"fuse_unk": False}, ["<0xF0>", "<0xE0>"]),
    "no-unk": ({"unk_token": None}, ["<0xF0>", "<0x09>"]),
}


@pytest.fixture(scope="module")
def trained():
    texts = mixed_strings(Tokenizer.from_file(str(FIXTURES / "text" / "qwen.json")), 300)
    corpus = [text.replace(LEAD, "") for text in texts] + [PLAIN] * 10
    model = train_model(corpus, n_pieces=500, n_characters=150)
    # Some vocabularies have pieces that span words.
    spanning = [("e", "▁"), ("7", "▁"), ("<0x0A>", "▁")]
    return {
        "vocab": [*model["vocab"], *map("".join, spanning)],
        "merges": spanning + model["merges"],
    }


def random_added_tokens(rng):
    def token(content, **fixed):
        names = ["single_word", "lstrip", "rstrip", "normalized"]
        return AddedToken(content, **{name: rng.random() < 0.4 for name in names} | fixed)

    words = ["<hold>", "<hold>s", "hold", "the", "the agent", "e\u0301", "42", "2", "你好", "_"]
    return [
        *(token(word) for word in rng.sample(words, 7)),
        # The library panics if lstrip finds such a token in what rstrip has swallowed.
        *(token(spaces, lstrip=False) for spaces in rng.sample(["\n", "\n\n", "  "], 2)),
        token("<tool_call>"),
        token("<s>", special=True),
    ]


# What a model lacks matters within words, so there two pipelines stand for all.
@pytest.mark.parametrize(
    ("pipeline", "model"),
    [
        (pipeline, model)
        for pipeline, model in itertools.product(PIPELINES, MODELS)
        if not MODELS[model][1] or pipeline in ("llama2", "metaspace-always-True")
    ],
)
def test_byte_fallback(pipeline, model, trained, tmp_path):
    options, missing = MODELS[model]
    # No merge makes the last two, so only ignore_merges finds them.
    pieces = [piece for piece in trained["vocab"] if piece not in missing] + ["▁▁▁", "▁" * 9]
    vocab = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = assemble("gemma", trained | {"vocab": vocab}, **options)
    tokenizer.normalizer, tokenizer.pre_tokenizer, has_prefixes = PIPELINES[pipeline]
    tokenizer.add_tokens(random_added_tokens(random.Random(pipeline + model)))
    path = tmp_path / "tokenizer.json"
    tokenizer.save(str(path))
    tokenizer, encode_plain = Tokenizer.from_file(str(path)), plain_encoder(path)

    texts = mixed_strings(tokenizer, 96)
    for text, ours in tokenize(path, texts + [LEAD + text for text in texts]):
        ids = tokenizer.encode(text).ids
        assert ours["trusted"] == ids, ascii(text)
        decoded = tokenizer.decode(ids, skip_special_tokens=False)
        if has_prefixes:  # which the library keeps, and hairpin leaves out
            assert ours["decoded"].replace(" ", "") == decoded.replace(" ", ""), ascii(text)
        else:
            assert ours["decoded"] == decoded, ascii(text)
        if text.startswith(LEAD):
            plain = encode_plain(text)
            assert ours["plain"] == plain[plain.index(vocab["<0x02>"]) :], ascii(text)


@pytest.mark.parametrize("style", ["digits", "qwen"])
def test_ordinary_added_tokens_of_byte_level(style, tmp_path):
    path = tmp_path / "tokenizer.json"
    for seed in range(4):
        tokenizer = Tokenizer.from_file(str(FIXTURES / "text" / f"{style}.json"))
        tokenizer.add_tokens(random_added_tokens(random.Random(seed)))
        tokenizer.save(str(path))
        encode_plain = plain_encoder(path)
        for text, ours in tokenize(path, mixed_strings(tokenizer, 200)):
            assert ours["trusted"] == tokenizer.encode(text).ids, ascii(text)
            assert ours["plain"] == encode_plain(text), ascii(text)


def test_metaspace_of_older_files(tmp_path):
    description = json.loads((FIXTURES / "text" / "mistral.json").read_text(encoding="utf-8"))
    step = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(description | {"pre_tokenizer": step, "decoder": step}))
    tokenizer = Tokenizer.from_file(str(path))
    assert isinstance(tokenizer.decoder, decoders.Metaspace)
    for text, ours in tokenize(path, mixed_strings(tokenizer, 200)):
        assert ours["trusted"] == tokenizer.encode(text).ids, ascii(text)
