"""Segments beside the default chain on named entities: test F1, and the processor time of each whole command."""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

from common import GMCRF, data

CORPORA = {"conll2003": ("eng.train", "eng.testb"), "resume_ner": ("train.char.bmes", "test.char.bmes")}


def run(*arguments):
    """(the command's JSON, its processor seconds)."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([*GMCRF, *map(str, arguments), "--json", "--threads", "1"])
    return json.loads(output), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    print("| Corpus | Structure | F1 | Training | Scoring |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.crf"
        for name, files in CORPORA.items():
            train, test = (data() / "sequences" / name / file for file in files)
            for structure in ("chain", "segments"):
                _, training = run("train", train, "-o", model, "--structure", structure, "--quiet")
                scores, scoring = run("eval", model, test)
                print(
                    f"| {name} | {structure} | {100 * scores['f1']:.2f} | {training:.0f} s | {scoring:.1f} s |",
                    flush=True,
                )
