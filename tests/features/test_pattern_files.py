"""CRF++ and Wapiti template files, against an expander and a regex matcher that share no code with them."""

import itertools
import random
import re
import string

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, DataError, DataWarning, templates
from tests.features.twins import corpus, features_of, held_out, marginals

CLASSES = {
    "d": string.digits,
    "a": string.ascii_letters,
    "w": string.ascii_letters + string.digits,
    "l": string.ascii_lowercase,
    "u": string.ascii_uppercase,
    "p": string.punctuation,
    "s": string.whitespace,
}


def fits(atom, byte):
    if len(atom) == 2 and atom[1].lower() in CLASSES:
        return (chr(byte) in CLASSES[atom[1].lower()]) != atom[1].isupper()
    return atom == "." or ord(atom[-1]) == byte


def match_end(regex, text, at):
    if not regex:
        return at
    if regex == "$":
        return at if at == len(text) else None
    size = 2 if regex[0] == "\\" else 1
    atom, rest = regex[:size], regex[size:]
    takes = at < len(text) and fits(atom, text[at])
    if rest[:1] == "*":
        options = [(rest[1:], at), *[(regex, at + 1)] * takes]
    elif rest[:1] == "?":
        options = [*[(rest[1:], at + 1)] * takes, (rest[1:], at)]
    else:
        options = [(rest, at + 1)] * takes
    return next((end for more, place in options if (end := match_end(more, text, place)) is not None), None)


def leftmost(regex, text):
    regex = regex.encode().decode("latin-1")
    for start in [0] if regex.startswith("^") else range(len(text) + 1):
        if (end := match_end(regex.removeprefix("^"), text, start)) is not None:
            return text[start:end]
    return None


def expanded(line, x, t, wapiti):
    def macro(found):
        command, at, row, column = found[1].decode(), found[2], int(found[3]), int(found[4])
        place = t + row if not at else row - 1 if row > 0 else len(x) + row
        if 0 <= place < len(x):
            text = x[place][column].encode()
        else:
            side, distance = (b"-", -place) if place < 0 else (b"+", place - len(x) + 1)
            text = (b"_x" if wapiti else b"_B") + side + (b"#" if wapiti and distance > 4 else b"%d" % distance)
        if command in "tT":
            return b"false" if leftmost(found[5].decode(), text) is None else b"true"
        if command in "mM":
            text = leftmost(found[5].decode(), text) or b""
        return text.lower() if command.isupper() else text

    line = line[0].lower() + line[1:] if wapiti else line
    key = re.sub(rb'%(\w)\[(@?) *(-?\d+),(\d+)(?:,"(.*?)")?\]', macro, line.encode())
    return key.decode("utf-8", "backslashreplace")


def keys(lines, kinds, x, t, wapiti):
    return [expanded(line, x, t, wapiti) for line in lines if line[0] in kinds]


def enumerated_marginals(weights, classes, lines, x, wapiti):
    nodes = [keys(lines, "Uu*", x, t, wapiti) for t in range(len(x))]
    edges = [keys(lines, "Bb*", x, t, wapiti) for t in range(len(x))]
    found = np.zeros((len(x), len(classes)))
    for labels in itertools.product(classes, repeat=len(x)):
        score = sum(weights.get((key, labels[t : t + 1]), 0) for t in range(len(x)) for key in nodes[t])
        score += sum(weights.get((key, labels[t - 1 : t + 1]), 0) for t in range(1, len(x)) for key in edges[t])
        found[range(len(x)), [classes.index(label) for label in labels]] += np.exp(score)
    return found / found.sum(axis=1, keepdims=True)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "my.tpl").write_bytes(text if isinstance(text, bytes) else text.encode())
        return templates.read(tmp_path / "my.tpl", **options)

    return read


FILES = {
    "window": (False, ["U00:%x[-2,0]", "U01:%x[0,0]", "U02:%x[1,1]", "U03:%x[-1,1]/%x[0,1]/%x[1,1]", "B"]),
    "far padding": (False, ["U0:%x[-8,0]", "U1:%x[8,1]", "B"]),
    "no transitions": (False, ["U0:%x[0,1]"]),
    "only transitions": (False, ["B"]),
    "input-dependent edges": (False, ["U0:%x[0,0]", "B1:%x[0,1]", "B2:%x[-1,1]/%x[1,1]"]),
    "both kinds of edge": (False, ["B", "B1:%x[0,1]", "U"]),
    "shared expansions": (False, ["U:%x[-1,0]", "U:%x[0,0]", "U:%x[1,0]", "U:the", "B:%x[0,1]", "B:%x[-1,1]"]),
    "ambiguous joins": (False, ["U:%x[0,0]", "U:%x[0,0]/b", "U%x[0,1]%x[1,1]"]),
    "repeated lines": (False, ["U0:%x[0,1]", "U0:%x[0,1]", "B", "B", "B", "B1:%x[0,1]", "B1:%x[0,1]"]),
    "an edge constant that is also an expansion": (False, ["B:N", "B:%x[0,1]"]),
    "hash inside a line": (False, ["U#1:%x[0,1]#x", "B"]),
    "stars": (True, ["*", "*:tag=%x[0,1]", "U:w=%X[ 0,0]", "b:%x[-1,1]"]),
    "absolute rows": (True, ["u:a=%x[@1,1]", "u:b=%x[@-1,1]", "u:c=%x[@3,1]", "u:d=%x[@-7,1]", "b:%x[@7,1]"]),
    "wapiti padding": (True, ["u:a=%x[-6,0]", "u:b=%X[6,0]", 'u:c=%m[-2,0,".$"]', 'u:d=%t[1,0,"^_"]', "b"]),
    "regexes": (True, ['u:p=%m[0,0,"^.?.?"]', 'u:s=%M[0,0,".?.?$"]', r'*:c=%t[0,0,"^\u"]', r'u:%T[1,0,"\d"]']),
}


@pytest.mark.parametrize("name", FILES)
def test_expansion(read, name):
    wapiti, lines = FILES[name]
    X, y = corpus(1)
    model = CRF(read("\n".join(lines)), pairs="all").fit(X, y)
    nodes = {key for x in X for t in range(len(x)) for key in keys(lines, "Uu*", x, t, wapiti)}
    edges = {key for x in X for t in range(1, len(x)) for key in keys(lines, "Bb*", x, t, wapiti)}
    assert (features_of(model), features_of(model, "chain")) == (nodes, edges)
    idle = {key for x in X for key in keys(lines, "Bb*", x, 0, wapiti)} if wapiti else set()  # Wapiti counts these
    assert model.report_["weights"] == 3 * len(nodes) + 9 * len(edges | idle)
    weights = {(weight.feature, weight.labels): weight.value for weight in model.weights()}
    for x in held_out(2, count=5)[:-1]:
        expected = enumerated_marginals(weights, model.classes_, lines, x[:4], wapiti)
        np.testing.assert_allclose(marginals(model, [x[:4]]), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_random_regexes(read, seed):
    rng = random.Random(seed)
    atoms = [*"aB1.+(|[é-", *(f"\\{letter}" for letter in "dawlupsDAWLUPS.*?$^z\\")]
    words = ["".join(rng.choices("aaBz1_ .*+(|[$^\\-é語", k=rng.randint(1, 5))) for _ in range(40)]
    lines = []
    for number in range(80):
        body = "".join(rng.choice(atoms) + rng.choice(["", "", "*", "?"]) for _ in range(rng.randint(1, 3)))
        regex = rng.choice(["", "^"]) + body + rng.choice(["", "$"])
        lines.append(f'u{number} {regex} %x[0,0] %{rng.choice("mMt")}[0,0,"{regex}"]')
    X = [[(word,)] for word in words]
    model = CRF(read("\n".join(lines))).fit(X, [[len(word) % 2] for word in words])
    assert features_of(model) == {expanded(line, x, 0, True) for line in lines for x in X}


def test_a_star_takes_as_little_as_it_can(read):
    model = CRF(read('u:a=%m[0,0,"^\\a*"]\nu:b=%m[0,0,"\\a*s"]')).fit(
        [["uses"], ["uses"], ["1"]], [["P"], ["P"], ["Q"]]
    )
    assert features_of(model) == {"u:a=", "u:b=us", "u:b="}


def test_min_count_applies_to_keys_whatever_their_labels(read):
    model = CRF(read("U:%x[0,0]"), pairs="all", min_count=3).fit([list("aaabbc")], [list("PPQPPQ")])
    assert features_of(model) == {"U:a"}
    assert model.report_["weights"] == 2


CLEAN = "U0:%x[0,0]\nU1:%x[-1,1]\nB\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", " \t\n  "),
        "# Unigram, é, 100%\n\n" + CLEAN.replace("\n", "\n\n# %X[0,0]\n"),
        "U0:%x[ 0, 0 ]\nU1:%x[-1 ,1]\nB",
        "U0:%x[+0,0]\nU1:%x[-1,1]\nB",
    ],
)
def test_files_as_people_save_them(read, text):
    assert CRF(read(text)).fit(*corpus(1)).weights() == CRF(read(CLEAN)).fit(*corpus(1)).weights()


def test_wapiti_comments_start_anywhere(read):
    model = CRF(read("u:%x[0,1]  # the tag\nb# transitions")).fit(*corpus(1))
    assert (features_of(model), features_of(model, "chain")) == ({"u:D", "u:N", "u:V"}, {"b"})


def test_another_encoding(read):
    text = "B\nU語:%x[0,1]".encode("euc-jp")
    assert "U語:N" in features_of(CRF(read(text, encoding="euc-jp")).fit(*corpus(1)))
    with pytest.raises(DataError, match=r"my\.tpl, line 2: .*encoding"):
        read(text)


@pytest.mark.parametrize(
    "line",
    [
        "U:%x[0]",
        "U:%x[0,0",
        "U:%x[a,0]",
        "U:%x[0,-1]",
        "U:%y[0,0]",
        "U:100%",
        "U:%x[99999,0]",
        "u:%x[@0,0]",
        "u:%t[0,0]",
        'u:%x[0,0,"a"]',
        'u:%m[0,0,"a#"]',
        "X:%x[0,0]",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_bad_line_is_named(read, line, newline):
    with pytest.raises(DataError, match=r"my\.tpl, line 4: "):
        read(newline.join(["# comment", "B", "", line]))


def test_a_stray_line_is_skipped_with_a_warning(read):
    with pytest.warns(DataWarning, match=r"my\.tpl, line 1: "):
        found = read("Token features\n" + CLEAN)
    assert repr(found) == repr(read(CLEAN))


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing\n"])
def test_a_file_without_templates(read, text):
    with pytest.raises(DataError, match=r"my\.tpl: .*no template"):
        read(text)


@pytest.mark.parametrize("kind", "UB")
@pytest.mark.parametrize("column", [2, 7], ids=["label", "missing"])
def test_a_column_that_cannot_be_read(read, tmp_path, kind, column):
    (tmp_path / "data.txt").write_text("a D P\nb N Q\n")
    model = CRF(read(f"U0:%x[0,0]\n{kind}1:%x[0,{column}]\n"))
    with pytest.raises(DataError, match=rf"my\.tpl, line 2: .*column {column}"):
        model.fit(*gmcrf.read(tmp_path / "data.txt"))


def test_every_peer_template_loads(data):
    peers = data / "peers"
    paths = [*peers.glob("templates/*/*"), *peers.glob("crfpp/*/template"), peers / "wapiti/chpattern.txt"]
    assert len(paths) >= 11
    for path in paths:
        starts = [line.strip()[:1] for line in path.read_text().splitlines()]
        expected = sum(start in set("UuBb*") for start in starts) + starts.count("*")
        assert sum(len(template.features) for template in templates.read(path)) == expected, path


def test_wapitis_example_has_wapitis_weights_and_objective(data):
    folder = data / "peers/wapiti"
    X, y = gmcrf.read(folder / "chtest.txt")
    model = CRF(templates.read(folder / "chpattern.txt"), pairs="all", c2=0.5, n_jobs=1).fit(X, y)
    assert model.objective_ == pytest.approx(101.27, rel=1e-4)
    assert model.report_["weights"] == 732_578
