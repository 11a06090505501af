"""One small corpus, in the forms in which people keep it."""

import csv
import io
import random


def _sentences():
    rng = random.Random(0)
    odd = [(",", ",", "O"), ('"', "``", "O"), ("#", "SYM", "O"), ("3,5", "CD", "O"), (";", ":", "O")]
    for number in range(12):
        yield [
            (rng.choice(["Ada", "Bo", "Cy"]), "NNP", "B-PER"),
            (rng.choice(["Lee", "Venn"]), "NNP", "I-PER"),
            (["left", "saw", "met", "likes", "chose", "fled"][number // 2], "VBD", "O"),
            *odd * (number % 3 == 1),
            (["Rome", "Oslo"][number % 2], "NNP", "B-LOC"),
            (".", ".", "O"),
        ]


SENTENCES = list(_sentences())
WORDS = [[word for word, _, _ in sentence] for sentence in SENTENCES]
TAGS = [[tag for _, _, tag in sentence] for sentence in SENTENCES]


def lines(row, top="", before="", after="\n", end="\n"):
    """The corpus with a `row` for each token, which is a function or a format of these fields.

    They are `word`, `pos` and `tag`; the numbers `s` of the sentence, `i` within it and `n` within the file; and
    `sparse`, which is `s` in a sentence's first row only. Each `doc` has three sentences.
    """
    text, n = top, 0
    for s, sentence in enumerate(SENTENCES, 1):
        text += before.format(s=s)
        for i, (word, pos, tag) in enumerate(sentence, 1):
            fields = {"word": word, "pos": pos, "tag": tag, "s": s, "i": i, "n": n, "sparse": s if i == 1 else ""}
            fields |= {"doc": f"d{(s + 2) // 3}" if i == 1 and s % 3 == 1 else "", "in_doc": (s - 1) % 3 + 1}
            text += (row.format if isinstance(row, str) else row)(**fields) + end
            n += 1
        text += after
    return text


def table(cells, top="", after="", delimiter=",", **dialect):
    """The corpus as CSV. `cells` are formats, between commas."""

    def row(**fields):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter, lineterminator="", **dialect)
        writer.writerow(cell.format(**fields) for cell in cells.split(","))
        return text.getvalue()

    return lines(row, top, after=after)


# By a file's name, its text and a part of the warning that reading it gives.
FORMS = {
    "plain.txt": (lines("{word} {tag}"), None),
    "spaces-after.tsv": (lines("{word}\t{tag}\xa0 "), None),
    "joined.tsv": (lines("{word}\t{tag}", before="\ufeff", after=""), None),
    "remark.txt": (lines("{word} {tag}", "# my own corpus\n"), None),
    "short-remark.txt": (lines("{word} {tag}", "# corpus\n"), None),
    "settings.txt": (lines("{word} {tag}", before="# sent_id = {s}\n"), None),
    "tabbed-remarks.tsv": (lines("{word}\t{tag}", before="# id {s}\tdomain=en\n"), None),
    "aligned.txt": (lines("{word:10}{tag:8}", "Word      Label\n"), None),
    "odd-header.tsv": (lines("{word}\t{tag}", "TOKEN\tNE-COARSE\n"), "taken for a header"),
    "label-first.bio": (lines("{tag}\t{word}"), "--inputs 1 --label 0"),
    "numbers.tsv": (lines("{i}\t{word}\t{tag}"), "--inputs 1 --label 2"),
    "only-numbers.tsv": (lines("{i}\t{word}\t{tag}", after=""), "--inputs 1 --label 2"),
    "numbers-last.tsv": (lines("{word}\t{tag}\t{i}"), "--inputs 0 --label 1"),
    "list.txt": (lines("{i}. {word} {tag}"), "--inputs 1 --label 2"),
    "two-numbers.tsv": (lines("{s}-{i}\t{word}\t{tag}", after=""), "--inputs 1 --label 2"),
    "nested.tsv": (lines("{i}\t{word}\t{tag}\tO", before="#\tsource {s}\t[2020]\t\n"), "--inputs 1 --label 2"),
    "notes.iob2": (lines("{i}\t{word}\t{tag}\t-\t-", before="# sent_id = {s}\n"), "--inputs 1 --label 2"),
    "language.txt": (lines("en:{word}\t{tag}"), "starts with 'en:'"),
    "bare.csv": (table("{word},{tag}", after="\n"), None),
    "commas.txt": (table("{word},{tag}", after="\n"), None),
    "empty-rows.csv": (table("{word},{tag}", "word,tag\n", after=",\n"), None),
    "sparse.csv": (table("{sparse},{word},{tag}", "Sentence #,Word,Tag\n"), None),
    "filled.csv": (table("Sentence: {s},{word},{tag}", "Sentence #,Word,Tag\n"), None),
    "no-header.csv": (table("{s},{word},{tag}"), "--inputs 1 --label 2"),
    "sentence-last.csv": (table("{word},{tag},{s}"), "--inputs 0 --label 1"),
    "pandas.csv": (table("{n},{s}.0,{word},{tag}", ",s,words,labels\n"), None),
    "tag-first.csv": (table("{tag},{word},{s}", "Tag,Word,Phrase\n"), None),
    "quoted.csv": (table("{s},{word},{tag}", '"id","text","ner"\n', quoting=csv.QUOTE_ALL), None),
    "german.csv": (table("{s},{word},{tag}", "Satz;Wort;Etikett\n", delimiter=";"), "taken for a header"),
    "bars.csv": (table("{s},{word},{tag}", "sentence|word|tag\n", delimiter="|"), None),
    "tabs.csv": (table("{s},{word},{tag}", "sentence\tword\ttag\n", delimiter="\t"), None),
    "excel.csv": ("sep=;\n" + table("{word},{tag}", after="\n", delimiter=";"), None),
    "spreadsheet.tsv": (table("{word},{tag}", after="\n", delimiter="\t"), None),
    "quoted.tsv": (table("{word},{tag}", after='""\n', delimiter="\t", quoting=csv.QUOTE_ALL), None),
    "title.csv": (table("{s},{word},{tag},,", "My corpus,,,,\n,,,,\nsentence,word,tag,,\n"), None),
    "documents.csv": (table("{doc},{in_doc},{word},{tag}", "doc_id,sent_id,token,ner_tag\n"), None),
    "restarts.csv": (table("{in_doc},{word},{tag}", "sentence,word,tag\n"), None),
    "slashes.txt": (lines("{word}/{tag}", end=" "), None),
    "underscores.txt": (lines("{word}_{tag}", end=" "), None),
    "bars.iob": (lines("{word}|{tag}"), None),
    "plus.conllup": (lines("{i}\t{word}\t{tag}", "# global.columns = ID FORM NE\n", "# sent_id = {s}\n"), None),
}
