"""A small file of every kind that gmcrf reads."""

import io
import json

import numpy as np

from tests.tasks import role_corpora

COLUMNS = """\
-DOCSTART- -X- O

Zoë NNP B-PER
saw VBD O
New NNP B-LOC
York NNP I-LOC
# SYM O

東京 NNP B-LOC
" SYM O
"""
CONLLU = """\
# newdoc id = one
# text = du café
1-2;du;_;_;_;_;_;_;_;_
1;de;de;ADP;P;_;3;case;_;_
2;le;le;DET;D;Number=Sing;3;det;_;SpaceAfter=No
3;café;café;NOUN;N;Number=Sing;0;root;_;_
3.1;est;_;_;_;_;_;_;3:cop;_

# text = 10 000
1;10 000;10 000;NUM;N;_;0;root;_;_

""".replace(";", "\t")
CRFPP = "# words\nU00:%x[-1,0]\nU01:%x[0,0]/%x[1,1]\n\nB\nB01:%x[0,1]\n"
WAPITI = 'u:a=%M[0,0,"^.?.?"]\n*:b=%t[-1,0,"^\\u"] # capitals\nu:c=%X[@-1,1]\nb\n'
BRACKETS = """\
( (S (NP-SBJ-1 (NNP Zoë))
     (VP (VBD was) (VP (VBN seen) (NP (-NONE- *-1))
        (PP-LOC=2 (IN in) (NP (NNP 東京)))))) )
(S (NP-SBJ (PRP It)) (VP (VBZ works)))
"""
XML = """\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE table [<!ENTITY club "Lens">]>
<table xmlns="urn:t">
  <!-- results -->
  <tr><td slot="club">Zürich &amp; &club;</td><td><a href="/1" slot_href="link" slotL="points">12</a></td></tr>
  <tr><td slot="club"><![CDATA[東京]]></td><td/></tr>
</table>
"""
HTML = """\
<!DOCTYPE html><html><head><meta charset="utf-8"><script>if (a<b) {}</script></head>
<body><ul class=news><li slot=item>Café&nbsp;<b slotL="title">open</b><li slot=item><img src=a.png>shut</ul>
"""
UAI = "MARKOV\n3\n2 2 3\n3\n1 0\n2 0 1\n2 1 2\n\n2\n0.4 0.6\n\n4\n1 0\n2.5e-1 3\n\n6\n1 2 3\n4 5 6\n"
EVIDENCE = "2 0 1 2 2\n"
INLINE = "Who: <speaker>Zoë Lee</speaker> <zoe@example.org>\nTime: <time>3 pm</time>\n"
_TEXT, _SPAN = "😀 Hi Ann", {"start": 5, "end": 8, "text": "Ann"}
_RESULT = {"from_name": "who", "to_name": "doc", "type": "labels", "value": _SPAN | {"labels": ["P"]}}
DOCCANO = json.dumps({"id": 1, "text": _TEXT, "label": [[6, 9, "P"]]}) + '\n{"text": "Bo", "label": []}\n'
PRODIGY = json.dumps({"text": _TEXT, "tokens": [_SPAN], "spans": [_SPAN | {"label": "P"}], "answer": "accept"}) + "\n"
LABEL_STUDIO = json.dumps(
    [{"id": 1, "data": {"body": _TEXT}, "annotations": [{"result": [_RESULT], "updated_at": "2024"}]}], indent=1
)
VECTORS = "3 2\nZoë 0.5 -1\nNew York 1e-2 3\nsaw 0 1\n"
GAZETTEER = "New York\n東京\n"
ROLES = {name: make(2) for name, make in role_corpora.FORMATS.items()}


def npy():
    np.save(buffer := io.BytesIO(), np.ones((2, 3), np.float32))
    return buffer.getvalue()


NER_ANNOTATOR = """{"classes": ["PER", "LOC"], "annotations": [
["Ann left Oslo", {"entities": [[0, 3, "PER"], [9, 13, "LOC"]]}], null, ["It rains", {"entities": []}]]}
"""
ENAMEX = """<DOC id="1" type="story">
<DOCNO>7</DOCNO>
<s><ENAMEX TYPE="PER">Ann</ENAMEX> left <ENAMEX
 STATUS=OPT TYPE='ORG'>Bo &amp; Co</ENAMEX> on <TIMEX TYPE=DATE>Monday</TIMEX>.</s>
</DOC>
"""
BRAT_TEXT = "Ann Lee left New\r\nYork, with left and right arms\r\n"
BRAT = """T1\tPER 0 7\tAnn Lee
T2\tLOC 13 16;18 22\tNew York
R1\tLeft Arg1:T1 Arg2:T2\t
#1\tAnnotatorNotes T1\tWhich one?
"""
DATASET_INFO = """{
  "features": {"tags": {"feature": {"names": ["O", "B-P"], "_type": "ClassLabel"}, "_type": "List"}}
}"""
DATASET_CARD = """---
dataset_info:
  features:
  - name: tokens
    list: string
  - name: tags
    list:
      class_label:
        names:
          '0': O
          '1': 'B-P'
---
# A card
"""

GROUPED_SPANS = """\
{"text": "Ann left Oslo", "spans": {"sc": [{"start": 0, "end": 3, "label": "P"}], "other": []}}
{"text": "Bo saw Lima", "entities": {"start": [0, 7], "end": [2, 11], "label": ["P", "L"]}}
"""
