import io
import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from gmcrf._kernels import splicing, strings, token_lines
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError, DataWarning
from gmcrf.io import files
from gmcrf.io.columns.corpus import chunks, read, read_corpus
from gmcrf.io.columns.layout import Layout, join_label, layout_for_inputs, split_label

CLEAN = 'He PRP B-NP\nran VBD B-VP\n\n# SYM O\n" `` O\n#tag NN B-NP\n'
X = [[("He", "PRP"), ("ran", "VBD")], [("#", "SYM"), ('"', "``"), ("#tag", "NN")]]
Y = [["B-NP", "B-VP"], ["O", "O", "B-NP"]]
TWO = Layout("columns", 2, (0,), (1,))
THREE = Layout("columns", 3, (0, 1), (2,))


def stream(text):
    return io.BytesIO(text if isinstance(text, bytes) else text.encode())


def parsed(text, **options):
    inputs, labels = read(stream(text), **options)
    return list(inputs), labels


def inputs_of(text, layout):
    return [sequence for chunk in chunks(stream(text), layout) for sequence in chunk.inputs]


def constant(chunk, label="P"):
    return Column([label], np.zeros(chunk.inputs.size, np.int32))


def tagged(text, layout, label="P", encoding="utf-8"):
    return b"".join(c.write_labels(constant(c, label)) for c in chunks(stream(text), layout, encoding))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        "\n\n" + CLEAN.replace("\n\n", "\n\n\n\n") + "\n\n",
        CLEAN.replace("\n\n", "\n \t \n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\t\t"),
        CLEAN.replace(" ", "   "),
        CLEAN.replace(" ", " \t "),
        CLEAN.replace(" ", "\t", 2),
        re.sub(r" (\S+\n)", r"\t\1", CLEAN),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("\n", "\n  "),
        "-DOCSTART- -X- O\n\n" + CLEAN,
        "-DOCSTART-\n" + CLEAN.replace("\n\n", "\n-DOCSTART- -X- -X- O\n"),
    ],
)
def test_every_spelling_reads_as_the_clean_file(text):
    assert parsed(text) == (X, Y)
    assert inputs_of(text, THREE) == X


@pytest.mark.parametrize("word", ["a\xa0b", "\xa0", "a\x85b", "\u2028", "\u3000", "a\0b", "\x0c", "-DOCSTART-x"])
@pytest.mark.parametrize("separator", " \t")
def test_only_spaces_and_tabs_divide(word, separator):
    assert parsed(f"{word}{separator}X\n") == ([[word]], [["X"]])


@pytest.mark.parametrize(
    "words", [["New York"], ["New York", "is"], ["in", "New  York"], ["a b", "c d", "", "e"], ["a", " ", "b"]]
)
def test_a_tab_separated_token_keeps_its_spaces(words):
    text = "".join(f"{word}\tX\n" if word else "\n" for word in words)
    corpus = read_corpus(stream(text))
    assert corpus.inputs.tokens == list(filter(None, words))
    assert inputs_of(text, corpus.layout) == list(corpus.inputs)


def test_bare_tokens_may_hold_spaces_only_if_the_training_file_did():
    layout = read_corpus(stream("New York\tX\nis\tO\n")).layout
    assert inputs_of("Los Angeles\nis\n", layout) == [["Los Angeles", "is"]]
    assert inputs_of("Paris X\nis O\n", layout) == [["Paris", "is"]]
    with pytest.raises(DataError, match="line 2: 2 columns, but line 1 has 1"):
        inputs_of("in\nLos Angeles\n", TWO)


def test_lines_and_documents():
    corpus = read_corpus(stream("a X\n\nb X\n-DOCSTART-\n\n-DOCSTART-\nc X\nd X\n\n-DOCSTART-\n"))
    assert corpus.inputs.lines.tolist() == [1, 3, 7, 8]
    assert corpus.documents.tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("options", "inputs", "label"),
    [
        ({"label": "1"}, ("a", "c", "d"), "b"),
        ({"label": -2, "inputs": [3, "0"]}, ("d", "a"), "c"),
        ({"inputs": "0, 2"}, ("a", "c"), "d"),
        ({"inputs": 0, "label": "3+1"}, "a", "d+b"),
    ],
)
def test_choice_of_columns(options, inputs, label):
    assert parsed("a b c d\n", **options) == ([[inputs]], [[label]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a b X\n\nc X\n", {}, "line 3: 2 columns, but line 1 has 3"),
        ("\na X\nb c X\n", {}, "line 3: 3 columns, but line 2 has 2"),
        ("a\tb\tX\nis\tb\tX\n\nx y\tb\tX\nNew York\tX\n", {}, "line 5: 2 columns"),
        ("a\nb\n", {}, "line 1: with 1 column, no input is left"),
        (b"a X\r\n\r\nb X\r\ncaf\xe9 X\n", {}, "line 4: .*--encoding"),
        (b"a X\n\xc3", {}, "line 2: .*--encoding"),
        ("a X\n".encode("utf-16"), {}, "line 1: .*--encoding"),
        ("a X\nb".encode("utf-16")[:-1], {"encoding": "utf-16"}, "line 2: .*--encoding"),
        ("", {}, "no tokens"),
        ("\ufeff \n-DOCSTART-\n", {}, "no tokens"),
        ("a b X\n", {"inputs": "0,2"}, "column 2 is both an input and the label"),
        ("a b X\n", {"inputs": "0,0"}, "twice"),
        ("a b X\n", {"inputs": []}, "--inputs names column ''"),
        ("a b X\n", {"label": "3"}, "--label names column '3', but the columns are 0 to 2"),
        ("a b X\n", {"label": "UPOS"}, "--label names column 'UPOS'"),
        ("a b\n", {"layout": THREE}, "line 1: 2 columns, .*the gold column is missing"),
        ("a b c X\n", {"layout": THREE}, "line 1: 4 columns, but the training file had 3"),
        ("a b\n", {"layout": layout_for_inputs(2)}, "the gold column is missing"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, options, message):
    path = tmp_path / "data.txt"
    path.write_bytes(stream(text).read())
    with pytest.raises(DataError, match=f"^{re.escape(str(path))}.*{message}"):
        read_corpus(path, **options)


def test_missing_file_and_unknown_encoding(tmp_path):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "absent")
    for encoding in "klingon", "hex":
        with pytest.raises(DataError, match="--encoding"):
            parsed(CLEAN, encoding=encoding)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("latin-1", "é\x85"), ("euc-jp", "語"), ("iso-2022-jp", "語"), ("utf-16", "ਊ語"), ("utf-8-sig", "é")],
)
def test_encodings_round_trip_across_chunks(monkeypatch, encoding, word):
    monkeypatch.setattr(files, "BLOCK_SIZE", 3)
    text = (f"{word} X\n\n" * 3).encode(encoding)
    assert parsed(text, encoding=encoding) == ([[word]] * 3, [["X"]] * 3)
    assert tagged(text, TWO, word, encoding) == (f"{word} X {word}\n\n" * 3).encode(encoding)


@pytest.mark.parametrize(("label", "message"), [("語", "latin-1 lacks"), ("a\nb", "cannot be written")])
def test_labels_that_cannot_be_written(label, message):
    with pytest.raises(DataError, match=message):
        tagged("a X\n", TWO, label, "latin-1")


@pytest.mark.parametrize(
    ("layout", "texts"),
    [
        (THREE, ["a b X", "a b"]),
        (Layout("columns", 3, (0, 2), (1,)), ["a X b", "a b"]),
        (Layout("columns", 4, (1, 3), (0, 2)), ["X a Y b", "a b"]),
        (Layout("columns", 4, (0, 1), (3,)), ["a b c X", "a b c", "a b"]),
        (layout_for_inputs(2), ["a b c X", "a b X", "a b"]),
    ],
)
def test_gold_is_optional_and_never_an_input(layout, texts):
    for text in texts:
        assert inputs_of(text, layout) == [[("a", "b")]]
    assert read_corpus(stream(texts[0]), layout).labels.types[0].startswith("X")
    with pytest.raises(DataError, match="line 1: 1 column, but"):
        inputs_of("a", layout)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("\n \n", "\n \n"),
        ("\ufeffa b X \r\nc d X", "a b X P\r\nc d X P\r\n"),
        ("a\tb\n \nc\td\n\n", "a\tb\tP\n \nc\td\tP\n\n"),
        ("-DOCSTART-\na b X\n-DOCSTART- -X- O\n", "-DOCSTART- O O O\na b X P\n-DOCSTART- -X- O O\n"),
    ],
)
def test_tagging_keeps_the_text(text, expected):
    assert tagged(text, THREE) == expected.encode()


def test_confidences_and_joined_labels():
    (chunk,) = chunks(stream("-DOCSTART-\na\nb\nc\n"), Layout("columns", 3, (0,), (1, 2)))
    labels = constant(chunk, join_label(["x+y", "z"]))
    assert chunk.write_labels(labels, np.array([0.12345678, 1 + 1e-7, 0])).decode().splitlines() == [
        "-DOCSTART-\tO\tO\t1.000000",
        "a\tx+y\tz\t0.123457",
        "b\tx+y\tz\t1.000000",
        "c\tx+y\tz\t0.000000",
    ]
    with pytest.raises(ValueError, match="between 0 and 1"):
        chunk.write_labels(labels, np.full(3, np.nan))


def test_ranked():
    (chunk,) = chunks(stream("-DOCSTART- O\na X\nb X\n\nc X\n\n"), TWO)
    assert chunk.write_ranked([[(["P", 1], 0.75), (["Q", "P"], 0.25)], [(["Q"], 1.0)]]).decode() == (
        "-DOCSTART- O O\n"
        "# rank = 1 probability = 0.750000\na X P\nb X 1\n\n"
        "# rank = 2 probability = 0.250000\na X Q\nb X P\n\n"
        "# rank = 1 probability = 1.000000\nc X Q\n\n"
    )


def test_a_pipe_is_answered_before_it_closes():
    reader, writer = os.pipe()
    with open(reader, "rb") as source, open(writer, "wb", buffering=0) as sink:
        rescue = threading.Timer(30, sink.close)  # a reader that waits fails the test instead of hanging it
        rescue.start()
        try:
            arriving = chunks(source, TWO)
            sink.write(b"a\n\nb\n")
            assert list(next(arriving).inputs) == [["a"]]
            sink.write(b"c\r\n\r\n")
            assert list(next(arriving).inputs) == [["b", "c"]]
            assert not sink.closed
        finally:
            rescue.cancel()


def test_large_files_come_in_bounded_chunks_that_threads_may_write():
    parts = list(chunks(stream((CLEAN + "\n") * 40_000), THREE))
    assert len(parts) > 3
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda chunk: chunk.write_labels(constant(chunk)), parts))
    assert max(map(len, texts)) < 2 * files.BLOCK_SIZE
    assert b"".join(texts) == re.sub(r"(.)\n", r"\1 P\n", CLEAN + "\n").encode() * 40_000
    assert parts[1].inputs.first == len(parts[0].inputs)


def test_one_long_sequence_is_not_cut():
    assert [chunk.inputs.offsets.tolist() for chunk in chunks(stream("a X\n" * 10**6), TWO)] == [[0, 10**6]]


def test_layout_survives_json():
    for layout in THREE, layout_for_inputs(2), Layout("conllu", 10, (1,), (3, 5), True):
        layout.check()
    with pytest.raises(ValueError, match="not a possible layout"):
        Layout("columns", 2, (2,), (1,)).check()


def test_joined_labels_split_again():
    rng = random.Random(0)
    for _ in range(500):
        parts = ["".join(rng.choices("a+\\|", k=rng.randint(1, 4))) for _ in range(rng.randint(2, 3))]
        assert split_label(join_label(parts), len(parts)) == parts


def slow_twin(text, tabs):
    """(rows by sequence, line numbers, documents, the text tagged with P) of a well-formed file."""
    pieces = re.split(r"(\r{0,2}\n|\r)", text.removeprefix("\ufeff"))
    lines = list(zip(pieces[::2], [*pieces[1::2], pieces[1] if pieces[-1] else ""]))
    sequences, numbers, documents, output = [[]], [], {0}, ""
    for number, (line, end) in enumerate(lines, 1):
        cells = [cell.strip(" ") for cell in line.split("\t" if tabs else " ") if cell.strip(" ")]
        is_token = cells and cells[0] != "-DOCSTART-"
        added = ("\t" if tabs else " ") + ("P" if is_token else "O")
        output += (line.rstrip(" \t") + added if cells else line) + end
        if is_token:
            sequences[-1].append(tuple(cells))
            numbers.append(number)
            continue
        if sequences[-1]:
            sequences.append([])
        if cells:
            documents.add(len(sequences) - 1)
    sequences = [sequence for sequence in sequences if sequence]
    return sequences, numbers, sorted({*documents, len(sequences)}), output


def random_file(rng, width, tabs):
    words = ["a", "#", '"', "é", "語\xa0語", "\x85", "1", "long" * 9, *["New York"] * tabs]
    gaps = ["\t", "\t\t", " \t "] if tabs else [" ", "   "]
    breaks = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r", "\r\r\n"]])
    lines = [gaps[0].join("a" * width)]
    for _ in range(rng.randrange(30)):
        row = rng.choice(gaps).join(rng.choices(words, k=width)) + rng.choice(["", "", " ", gaps[0]])
        marker = gaps[0].join(["-DOCSTART-", *"O" * (width - 1)])
        lines += rng.choices([row, "", gaps[-1], marker], [8, 2, 1, 1])
    text = rng.choice(["", "\ufeff"]) + "".join(line + rng.choice(breaks) for line in lines)
    return text + rng.choice(["", lines[0]])


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_the_slow_twin_wherever_blocks_are_cut(monkeypatch, seed):
    rng = random.Random(seed)
    width, tabs = rng.randint(3, 5), rng.random() < 0.5
    text = random_file(rng, width, tabs)
    sequences, numbers, documents, output = slow_twin(text, tabs)
    for size in 1, rng.randint(2, 60), 1 << 19:
        monkeypatch.setattr(files, "BLOCK_SIZE", size)
        corpus = read_corpus(stream(text))
        assert list(corpus.inputs) == [[row[:-1] for row in rows] for rows in sequences]
        assert corpus.labels.values() == [row[-1] for rows in sequences for row in rows]
        assert corpus.inputs.lines.tolist() == numbers
        assert corpus.documents.tolist() == documents
        assert inputs_of(text, corpus.layout) == list(corpus.inputs)
        assert tagged(text, corpus.layout).decode() == output


def test_noise_gives_one_answer_or_one_error_wherever_blocks_are_cut(monkeypatch):
    rng = random.Random(0)
    pieces = [b"a", b"1", b"#", b" ", b"\t", b"\n", b"\r", b"a X\n", b"\0", b"-DOCSTART-", b"\xff"]
    for _ in range(2000):
        text = b"".join(rng.choices(pieces, [9] * 10 + [1], k=rng.randrange(14)))
        outcomes = set()
        for size in 1, 3, 100:
            monkeypatch.setattr(files, "BLOCK_SIZE", size)
            try:
                outcomes.add(tagged(text, layout_for_inputs(1)))
            except DataError as error:
                outcomes.add(str(error))
        assert len(outcomes) == 1, text
        with suppress(DataError, DataWarning):
            read_corpus(stream(text))


@pytest.mark.parametrize("span", [(-1, 0), (2, 1), (0, 4)])
def test_kernels_check_their_arguments(span):
    spans = np.array([span])
    with pytest.raises(ValueError, match="span"):
        token_lines.intern(b"abc", spans, strings.Strings())
    with pytest.raises(ValueError, match="span"):
        splicing.splice(b"abc", [(spans, np.zeros(1, np.int32), b"x", np.array([0, 1]))])
    with pytest.raises(ValueError, match="line break"):
        token_lines.Rows(b"abc", 1, 1, False, False, np.zeros(1, np.int32))


@pytest.mark.skipif("GMCRF_DATA" not in os.environ, reason="GMCRF_DATA is not set")
@pytest.mark.parametrize(
    ("name", "encoding", "sequences"),
    [
        ("sequences/conll2000/train.txt", "utf-8", 8936),
        ("sequences/conll2003/eng.train", "utf-8", 14041),
        ("sequences/resume_ner/train.char.bmes", "utf-8", 3821),
        ("peers/crfpp/JapaneseNE/train.data", "euc-jp", 216),
    ],
)
def test_real_files(name, encoding, sequences):
    path = Path(os.environ["GMCRF_DATA"], name)
    corpus = read_corpus(path, encoding=encoding)
    assert len(corpus.inputs) == sequences
    rows = [row for rows in slow_twin(path.read_text(encoding), False)[0] for row in rows]
    assert list(zip(*(column.values() for column in [*corpus.inputs.columns, corpus.labels]))) == rows
