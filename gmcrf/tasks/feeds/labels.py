"""RSS as a schema of tree edits."""

from gmcrf.formats.outline import CAPTION, HREF, STAMP, TEXT
from gmcrf.tasks.edits import DROP, Schema, inside, joining

CHANNEL, ITEM, TITLE, LINK, DESCRIPTION, DATE = "channel", "item", "title", "link", "description", "pubDate"
WITHIN, JOIN = inside(ITEM), joining(ITEM)

RSS = Schema({CHANNEL: [ITEM], ITEM: [TITLE, LINK, DESCRIPTION, DATE]})
FIRST_PASS = [label for label in RSS.labels if label not in (DESCRIPTION, DATE)]

# The labels that each kind of node may have. A link is dead if it has no http or https address.
POSSIBLE = {
    "element": set(RSS.labels) - {LINK},
    TEXT: {DROP, TITLE, DESCRIPTION, DATE},
    HREF: {DROP, LINK},
    STAMP: {DROP, DATE},
    CAPTION: {DROP, TITLE},
    "dead": {DROP},
}
# In the second pass, a node keeps its label or is free to become a date or description.
REMAINING = {label: {label} for label in FIRST_PASS} | {
    "free element": {DROP, WITHIN, DESCRIPTION, DATE},
    f"free {TEXT}": {DROP, DESCRIPTION, DATE},
    f"free {STAMP}": {DROP, DATE},
}
