"""RSS as a schema of tree edits."""

from gmcrf.io.markup.outline import CAPTION, HREF, STAMP, TEXT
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
# The same for the second pass. An INLINE text goes on from the one before it.
INLINE = "inline"
SECOND_PASS = [DROP, TITLE, DESCRIPTION, DATE]
REMAINING = {DROP: {DROP}, TITLE: {TITLE}, STAMP: {DROP, DATE}} | {
    kind: {DROP, DESCRIPTION, DATE} for kind in (TEXT, INLINE)
}
