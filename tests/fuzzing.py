"""Feeds every reader damaged files: python -m tests.fuzzing ROUNDS [SEED [KIND...]]

Each must give a result or one of gmcrf's own errors, soon and in bounded memory. Whatever else happens is printed.
"""

import faulthandler
import hashlib
import io
import os
import random
import re
import resource
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

import gmcrf
from gmcrf.cli import commands
from gmcrf.io.vectors import read_vectors
from gmcrf.tasks import uai
from tests import samples
from tests.io.kept_columns import FORMS

SECONDS, SPARE_MEMORY = 20, 1 << 30  # for one file
ODD_NUMBERS = [
    b"0",
    b"-1",
    b"99",
    b"2147483648",
    b"99999999999",
    b"9" * 20,
    b"9" * 5000,
    b"1e999",
    b"NaN",
    b"null",
    b"[" * 5000,
]


def damaged(data, rng):
    """Cut short, with flipped bits, with a piece lost or repeated, or with another number."""
    start = rng.randrange(len(data))
    end, way = start + rng.randrange(1, 30), rng.randrange(8)
    if way < 2:
        return data[:start]
    if way == 2:
        return data[:start] + data[start:end] * rng.choice([0, 2, 3000]) + data[end:]
    if way == 3 and (numbers := list(re.finditer(rb"\d+", data))):
        number = rng.choice(numbers)
        return data[: number.start()] + rng.choice(ODD_NUMBERS) + data[number.end() :]
    flipped = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        flipped[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(flipped)


def damaged_within(data, rng):
    """A model with one damaged member, under checksums that hold."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        chosen = rng.choice(["model.json", rng.choice(old.namelist())])
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == chosen else old.read(name))
    body = buffer.getvalue() + data[-91:-65]
    return body + hashlib.sha256(body).hexdigest().encode() + b"\n"


def command(line):
    """As the command runs it, but with the cause of any failure."""
    try:
        commands.main(line.split(), standalone_mode=False)
    except Exception as error:
        raise (error.__context__ if error.__suppress_context__ and error.__context__ else error) from None


def corpus(text, suffix, options=""):
    name = f"whole{suffix}"
    Path(name).write_text(text, encoding="utf-8")
    command(f"train {name} {options} --max-iter 2 --threads 1 -o {name}.crf")
    uses = [f"train {{}} {options} --max-iter 1 -o out.crf", f"tag {name}.crf {{}}", f"eval {name}.crf {{}}"]
    return text.encode(), suffix, lambda path, rng: command(rng.choice(uses).format(path) + " --threads 1")


def template(text):
    Path("columns.txt").write_text(samples.COLUMNS, encoding="utf-8")
    line = "train columns.txt --template {} --max-iter 1 --threads 1 -o out.crf"
    return text.encode(), ".tpl", lambda path, _: command(line.format(path))


def model(text, suffix, options=""):
    corpus(text, suffix, options)
    line = f"tag {{}} whole{suffix} --threads 1"
    return Path(f"whole{suffix}.crf").read_bytes(), ".crf", lambda path, _: command(line.format(path))


def rewritten(format, suffix):
    """The sample export in another format. Conversion is one more use of it."""
    buffer = io.BytesIO()
    gmcrf.write(*gmcrf.read_spans(io.BytesIO(samples.DOCCANO.encode())), buffer, format)
    whole, _, use = corpus(buffer.getvalue().decode(), suffix)
    return whole, suffix, lambda path, rng: convert(path, rng) if rng.random() < 0.3 else use(path, rng)


def convert(path, rng):
    gmcrf.convert(path, io.BytesIO(), rng.choice(["xml", "huggingface", "label-studio", "csv", "conllu", "word-tag"]))


def kept(name):
    """A form of columns, which is also ranked and selected from."""
    whole, suffix, use = corpus(FORMS[name][0], f".{name}")
    uses = [f"tag whole{suffix}.crf {{}} --n-best 2", f"select whole{suffix}.crf {{}} -n 2", "convert {} -o - --to csv"]
    return (
        whole,
        suffix,
        lambda path, rng: use(path, rng) if rng.random() < 0.5 else command(rng.choice(uses).format(path)),
    )


def standoff():
    for stem in ("whole", "bad"):
        Path(f"{stem}.brat.txt").write_bytes(samples.BRAT_TEXT.encode())
    return corpus(samples.BRAT, ".brat.ann")


def tag_names(text, name):
    def use(path, _):
        os.makedirs(folder := f"named-by-{name}", exist_ok=True)
        os.replace(path, f"{folder}/{name}")
        Path(f"{folder}/data.jsonl").write_text('{"tokens": ["a", "b"], "tags": [1, 0]}')
        gmcrf.read(f"{folder}/data.jsonl")

    return text.encode(), ".names", use


def folder_of_vectors(path, _):
    os.makedirs("bad", exist_ok=True)
    Path("bad/words.txt").write_text("a\nb\n")
    os.replace(path, "bad/vectors.npy")
    assert np.isfinite(read_vectors("bad")[1]).all()


def evidence(path, _):
    Path("whole.uai").write_text(samples.UAI)
    uai.solve("whole.uai", "MAR", path, "utf-8")


def gazetteer(path, _):
    gmcrf.templates.gazetteer(path)


KINDS = {
    "columns": lambda: corpus(samples.COLUMNS, ".txt"),
    "documents": lambda: corpus(samples.COLUMNS, ".doc", "--structure skip"),
    "conllu": lambda: corpus(samples.CONLLU, ".conllu", "--label UPOS+FEATS"),
    **{
        name: lambda name=name: kept(name)
        for name in ("documents.csv", "no-header.csv", "nested.tsv", "slashes.txt", "plus.conllup")
    },
    "dependencies": lambda: (samples.CONLLU.encode(), ".conllu", lambda path, _: gmcrf.read_dependencies(path)),
    "crfpp": lambda: template(samples.CRFPP),
    "wapiti": lambda: template(samples.WAPITI),
    "brackets": lambda: corpus(samples.BRACKETS, ".trees", "--task nodes"),
    "functions": lambda: corpus(samples.BRACKETS, ".mrg", "--task functions"),
    **{
        f"roles-{name}": lambda text=text, name=name: corpus(text, f".{name}", "--task roles")
        for name, text in samples.ROLES.items()
    },
    "parse": lambda: corpus(samples.BRACKETS, ".parse", "--task parse"),
    "xml": lambda: corpus(samples.XML, ".xml", "--task nodes --label slot"),
    "html": lambda: corpus(samples.HTML, ".html", "--task nodes --label slot"),
    "inline": lambda: corpus(samples.INLINE, ".text"),
    "doccano": lambda: corpus(samples.DOCCANO, ".jsonl"),
    "prodigy": lambda: corpus(samples.PRODIGY, ".prodigy.jsonl"),
    "label-studio": lambda: corpus(samples.LABEL_STUDIO, ".json"),
    "huggingface": lambda: rewritten("huggingface", ".tokens.jsonl"),
    "spacy": lambda: rewritten("spacy", ".spacy.json"),
    "dataturks": lambda: rewritten("dataturks", ".turks.json"),
    "xml-records": lambda: rewritten("xml", ".records.xml"),
    "grouped-spans": lambda: corpus(samples.GROUPED_SPANS, ".groups.jsonl"),
    "ner-annotator": lambda: corpus(samples.NER_ANNOTATOR, ".annotator.json"),
    "enamex": lambda: corpus(samples.ENAMEX, ".sgml"),
    "brat": standoff,
    "dataset-info": lambda: tag_names(samples.DATASET_INFO, "dataset_info.json"),
    "dataset-card": lambda: tag_names(samples.DATASET_CARD, "README.md"),
    "label-list": lambda: tag_names('{"O": 0, "B-P": 1}', "label.json"),
    "uai": lambda: (
        samples.UAI.encode(),
        ".uai",
        lambda path, rng: uai.solve(path, rng.choice(["MAR", "MAP"]), None, "utf-8"),
    ),
    "evidence": lambda: (samples.EVIDENCE.encode(), ".evid", evidence),
    "vectors": lambda: (samples.VECTORS.encode(), ".vec", lambda path, _: read_vectors(path)),
    "npy": lambda: (samples.npy(), ".npy", folder_of_vectors),
    "gazetteer": lambda: (samples.GAZETTEER.encode(), ".list", gazetteer),
    "model": lambda: model(samples.COLUMNS, ".txt"),
    "resealed-chain": lambda: model(samples.COLUMNS, ".txt"),
    "resealed-skip": lambda: model(samples.COLUMNS, ".doc", "--structure skip"),
    "resealed-parser": lambda: model(samples.BRACKETS, ".parse", "--task parse"),
    "resealed-tree": lambda: model(samples.BRACKETS, ".trees", "--task nodes --structure triangles"),
}


def outcome(kind, use, path, rng):
    try:
        use(path, rng)
    except (gmcrf.DataError, gmcrf.ModelFileError) as error:
        is_clear = "MemoryError" not in str(error) and len(str(error)) < 2000
        return "refused" if is_clear else f"FAULT: unclear: {error!s:.150}"
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"FAULT: {Path(frame.filename).name}:{frame.lineno}: {error!r:.150}"
    return "FAULT: the damage went unnoticed" if kind == "model" else "read"


def main(rounds, seed=0, *kinds):
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("error", RuntimeWarning)
    faulthandler.enable(log := os.fdopen(os.dup(2), "w", buffering=1))
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    faults = 0
    for kind in kinds or KINDS:
        whole, suffix, use = KINDS[kind]()
        if sys.platform == "linux":
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
        counts = Counter()
        for number in range(int(rounds)):
            rng = random.Random(f"{seed} {kind} {number}")
            data = (damaged_within if kind.startswith("resealed") else damaged)(whole, rng)
            if data != whole:
                Path(f"bad{suffix}").write_bytes(data)
                faulthandler.dump_traceback_later(SECONDS, file=log, exit=True)
                counts[outcome(kind, use, f"bad{suffix}", rng)] += 1
        faults += any(found.startswith("FAULT") for found in counts)
        print(kind, *(f"{count} {found}" for found, count in sorted(counts.items())), sep="\n  ", file=log)
    return faults


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main(*sys.argv[1:]))
