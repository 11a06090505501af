"""The model files of CRFsuite, CRF++ and Wapiti, as models of ours."""

import codecs
import re

from gmcrf.errors import DataError, ModelFileError
from gmcrf.model.serialize.foreign import crfpp, crfsuite, wapiti
from gmcrf.model.serialize.state import ModelState

_CRFPP_START, _WAPITI_START = re.compile(rb"version: \d+\s+cost-factor:"), b"#mdl#"


def recognises(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a model of one of these tools, even a damaged one."""
    head = head.removeprefix(codecs.BOM_UTF8)
    return head.startswith((crfsuite.MAGIC, _WAPITI_START)) or _CRFPP_START.match(head) is not None


def loads(data: bytes, encoding: str = "utf-8") -> ModelState | None:
    """Read another tool's model, or return None if it is none. `encoding` is that of its training data."""
    try:
        if "U".encode(encoding) != b"U":  # the tools work on bytes, so they were not given UTF-16
            encoding = "utf-8"
    except LookupError:
        raise DataError(f"--encoding: {encoding!r} is not a known text encoding") from None
    encoding, head = codecs.lookup(encoding).name, data[:64].removeprefix(codecs.BOM_UTF8)
    try:
        if head.startswith(crfsuite.MAGIC):
            return crfsuite.loads(data, encoding)
        if _CRFPP_START.match(head):
            return crfpp.loads(data, encoding)
        if head.startswith(_WAPITI_START):
            return wapiti.loads(data, encoding)
    except DataError as error:  # in a template, or too many labels
        raise ModelFileError(str(error)) from None
    except UnicodeError:
        raise ModelFileError(f"the model is damaged, or not in {encoding}; name its encoding with --encoding") from None
    if head.startswith(crfpp.BINARY_MAGIC):
        raise ModelFileError("this looks like a binary CRF++ model; give the text model that `crf_learn -t` writes")
    return None
