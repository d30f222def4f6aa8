"""YAML, JSON and text as people save them."""

import json
import random

import pytest
import yaml

from rewardsmith.core.errors import InputError
from rewardsmith.core.files import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES, load_yaml, read_text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001), ("5E5", 500_000.0), ("500_000", 500_000), ("-.5", -0.5), ("010", 10),
        ("TRUE", True), ("False", False), ("Null", None), ("", None), ("'1e-3'", "1e-3"),
        ("on", "on"), ("no", "no"), ("1:30", "1:30"), ("2024-01-02", "2024-01-02"),
        ("=", "="), ("1.2.3", "1.2.3"), ("Avancé", "Avancé"), ("0,5", "0,5"),
    ],
)  # fmt: skip
def test_a_scalar_means_what_it_looks_like(text, value):
    loaded = load_yaml(f"key: {text}\n")["key"]
    assert (loaded, type(loaded)) == (value, type(value))


def test_keys_are_text_and_may_override_a_merge():
    text = "a: &a {1: x, true: y}\nb: &b {<<: *a, 1: z}\nc: {<<: *b}"
    assert load_yaml(text)["b"] == load_yaml(text)["c"] == {"1": "z", "true": "y"}


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    text = "task: Avancé\nreference: |\n  a\n  b\n"
    (tmp_path / "job.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_text(tmp_path / "job.yaml") == text


@pytest.mark.parametrize(
    ("content", "message"),
    [("é".encode("utf-16"), "save it as UTF-8"), (b"#" * (MAX_FILE_BYTES + 1), "larger than")],
    ids=["utf-16", "large"],
)
def test_an_unreadable_file_is_named(tmp_path, content, message):
    (tmp_path / "job.yaml").write_bytes(content)
    with pytest.raises(InputError, match=rf"job\.yaml .*{message}"):
        read_text(tmp_path / "job.yaml")


def doubling(form):
    lines = [f"k{n + 1}: &k{n + 1} " + form.replace("*", f"*k{n}") for n in range(40)]
    return "\n".join(["k0: &k0 {a: 1}", *lines])


REFUSED = {
    "twice": ("a: 1\nb:\n  c: 1\n  c: 2", "line 4: 'c' is given twice"),
    "twice in JSON": ('{"a": 1, "a": 2}', "'a' is given twice"),
    "tab": ("a:\n\tb: 1", "line 2: YAML is indented with spaces"),
    "colon": ("a: 1\ntask: Go: fast", "line 2: .* put quotes"),
    "fence": ("```yaml\na: 1\n```", "line 1: remove the Markdown fence"),
    "comment": ('// mine\n{"a": 1}', "starts with #"),
    "no-break space": ("a:\xa01\nb: 2", "no-break space"),
    "bracket": ("a: [1, 2\nb: 3", "starts on line 1"),
    "control character": ("a: é\nb: \x00", "line 2"),
    "object": ("a: !!python/object:os.system x", "line 1"),
    "binary": ("a: !!binary aGk=", "line 1"),
    "two documents": ("a: 1\n---\nb: 2", "line 2"),
    "list as key": ("[a]: 1", "plain text"),
    "cycle": ("a: &a [*a]", "refers to nothing complete"),
    "alias bomb": (doubling("[*, *]"), "aliases expanded"),
    "merge bomb": (doubling("{<<: [*, *]}"), "aliases expanded"),
    "long aliases": (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]", "aliases expanded"),
    "deep aliases": (doubling("[*]"), "levels deep"),
    "deep": ("a: " + "[" * 100_000, "line 1: .*nest"),
    "deep JSON": ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "levels deep"),
    "very deep JSON": ("[" * 100_000, "levels deep"),
    "wide JSON": (json.dumps([0] * MAX_VALUES), "values"),
    "huge number": ("a: " + "9" * 5000, "cannot read"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_document_is_refused_with_its_cause(case):
    text, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        load_yaml(text)


def random_data(rng, depth=0):
    scalars = [None, True, rng.randint(-999, 999), rng.uniform(-1, 1) ** 25, "a: b", "é 🦾", "no"]
    if depth and (depth > 3 or rng.random() < 0.5):
        return rng.choice(scalars)
    items = [random_data(rng, depth + 1) for _ in range(rng.randint(0, 4))]
    return items if rng.random() < 0.5 else {f"clé {n}": item for n, item in enumerate(items)}


def test_any_data_survives_every_way_of_writing_it():
    rng = random.Random(0)
    for data in (random_data(rng) for _ in range(200)):
        for text in (yaml.safe_dump(data), json.dumps(data), json.dumps(data, indent="\t")):
            assert load_yaml(text) == load_yaml("\ufeff" + text.replace("\n", "\r\n")) == data


def test_a_damaged_document_gives_plain_data_or_one_line():
    rng = random.Random(1)
    pieces = [
        *"[]{}:,-?&*!|>'\"#%\n\t \x00\ud800",
        "&a ",
        "*a",
        "<<: ",
        "!!int ",
        "!!map ",
        "!!str ",
    ]
    outcomes = set()
    for _ in range(1500):
        text = list(yaml.safe_dump(random_data(rng), default_flow_style=rng.random() < 0.5))
        for _ in range(rng.randint(1, 3)):
            text.insert(rng.randrange(len(text)), rng.choice(pieces))
        try:
            data = load_yaml("".join(text))
        except InputError as error:
            outcomes.add("refused")
            assert "\n" not in str(error)
        else:
            outcomes.add("read")
            assert json.loads(json.dumps(data)) == data
    assert outcomes == {"read", "refused"}
