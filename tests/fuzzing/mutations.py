"""Ways to damage a file. Each takes a random generator and the content, and gives new content."""

import json
import re

NUMBERS = [
    "0",
    "-1",
    "1",
    "0.5",
    "1e308",
    "-1e308",
    "1e-320",
    "1e999",
    "nan",
    "inf",
    "9" * 30,
    "9" * 5000,
    "²",
    "٣",
    "",
]
WORDS = ["train", "../../x", "/", ".", "a/", "img0.jpg", "%00", "\x1b[2J", "猫", "\\ud800", "null", "[]", "{}", " ", ""]
SIGNS = [b'"', b"'", b"<", b">", b"&", b",", b";", b":", b"\t", b"\n", b"\r", b"\0", b"\xff", b"[", b"{", b"*", b"#"]
VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**400,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [None],
    [0] * 4,
    {},
    {"": 0},
]
ENCODINGS = ["utf-16", "utf-16-be", "utf-32", "utf-8-sig", "cp1252", "gbk"]
LONG_RUN = 100_000


def _span(rng, content):
    start = rng.randint(0, len(content))
    return start, start + rng.choice([0, 1, 2, 5, 20, 200])


def random_bytes(rng, content):
    start, end = _span(rng, content)
    return content[:start] + rng.randbytes(min(end - start, 8)) + content[end:]


def stray_sign(rng, content):
    start, end = _span(rng, content)
    return content[:start] + rng.choice(SIGNS) + content[rng.choice([start, end]) :]


def cut_off(rng, content):
    return content[: rng.randint(0, len(content))]


def long_run(rng, content):
    """Finds whatever takes quadratic time or recurses."""
    start, end = _span(rng, content)
    unit = rng.choice([content[start:end] or b" ", b" ", b"1", b"1,", b"a", *SIGNS])
    return content[:start] + unit * (LONG_RUN // len(unit)) + content[start:]


def _replace_some(rng, content, pattern, choices):
    """One match, or all that are like it."""
    matches = list(re.finditer(pattern, content))
    if not matches:
        return content
    match = rng.choice(matches)
    replacement = rng.choice(choices).encode()
    if rng.random() < 0.3 and len(replacement) < 100 and len(matches) < 1000:
        return content.replace(match[0], replacement)
    return content[: match.start()] + replacement + content[match.end() :]


def odd_number(rng, content):
    return _replace_some(rng, content, rb"-?\d+(\.\d+)?", NUMBERS)


def odd_word(rng, content):
    own_words = [word.decode() for word in re.findall(rb"[A-Za-z_]+", content[:5000])]
    return _replace_some(rng, content, rb"[A-Za-z_][\w.]*", rng.choice([WORDS, own_words or WORDS]))


def moved_line(rng, content):
    lines = content.split(b"\n")
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randint(0, 2)):
        lines.insert(rng.randint(0, len(lines)), line)
    return b"\n".join(lines)


def other_encoding(rng, content):
    return content.decode(errors="replace").replace("cat", "猫é").encode(rng.choice(ENCODINGS), "replace")


def odd_json_value(rng, content):
    """Keeps JSON well-formed, so that the damage gets past the parser."""
    for parts in ([content], content.split(b"\n")):
        position = rng.randrange(len(parts))
        try:
            holder = [json.loads(parts[position])]
            container, key = rng.choice(list(_slots(holder)))
            if container is not holder and rng.random() < 0.25:
                del container[key]
            else:
                container[key] = rng.choice(VALUES)
            parts[position] = json.dumps(holder[0]).encode()
        except (ValueError, RecursionError):
            continue
        return b"\n".join(parts)
    return odd_number(rng, content)


def _slots(container):
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _slots(container[key])


MUTATIONS = {
    random_bytes: 2,
    stray_sign: 3,
    cut_off: 1,
    long_run: 1,
    odd_number: 4,
    odd_word: 4,
    moved_line: 2,
    other_encoding: 1,
    odd_json_value: 8,
}


def mutate(rng, content):
    (mutation,) = rng.choices(list(MUTATIONS), list(MUTATIONS.values()))
    return mutation(rng, content)
