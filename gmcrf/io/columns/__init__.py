"""Files of tokens with labels: columns, CSV, CoNLL-U and word/TAG lines."""
