"""Synthetic pages with their feeds, in made-up words.

Saved sites show the general model few shapes. These add tables, flat runs, cards, portals and pages with no list at
all, amid menus, sidebars and footers, with telling, meaningless or no class names.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from random import Random

from gmcrf.io.rss import Feed, Item

SITE = "https://invented.example"

_TAG = re.compile("<[^>]*>")
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in ("a", "e", "i", "o", "u", "an", "ul")]
_DATES = ("%B %d, %Y", "%d %b %Y", "%Y-%m-%d", "%d.%m.%Y", "%a, %d %b %Y %H:%M", "%Y/%m/%d", "%b %d")
_ADDRESSES = ["/{year}/{month}/{slug}/", "/{word}/{slug}", "/{word}/{number}.html", "/view?id={number}", "/{slug}.html"]
_ADDRESSES += ["/p/{short}", "/{word}/{slug}-{number}", "https://{short}.example/{slug}"]

# Markup of one record. {a} opens its link, {title} is bare, {head} is the linked title in its element, and the other
# fields, which may be empty, come in their own elements unless they are named `plain`.
_BOXED = (
    "{image}{topic}{head}{meta}{summary}{more}",
    "{head}{summary}{meta}{tags}",
    "{date}{head}{summary}{more}",
    "{image}<div>{head}{date}{summary}</div>{tags}",
    "<header>{head}{meta}</header><div>{summary}</div><footer>{tags}{more}</footer>",
    "<div>{meta}</div><div>{topic}{head}{summary}</div>{image}",
    "{a}<img src=x>{label}{heading}{summary}{date}</a>",
    "{a}<div><img src=x></div><div>{date}{heading}</div></a>{summary}{topic}",
    "{a}<img src=x><div>{date}{label}</div>{heading}{summary}</a>",
    "{a}{heading}</a>{meta}{summary}",
    "{image}{heading}{meta}{summary}{onward}",
    "{label}{heading}{summary}{date}{a}</a>",
)
_LISTS = (
    ("ul", "<li>{date} {a}{title}</a></li>"),
    ("ul", "<li>{a}{title}</a> {date}</li>"),
    ("ul", "<li>{a}{title}</a></li>"),
    ("ul", "<li>{plain_date} {a}{title}</a> {author}</li>"),
    ("div", "{a}{title} {date}</a>"),
    ("ul", "<li>{a}<span>{title}</span> {date}</a></li>"),
    ("ol", "<li>{a}{title}</a> {topic}<br>{plain_summary}<br>{author} {date} {comments}</li>"),
    ("dl", "<dt>{plain_date}</dt><dd>{a}{title}</a></dd>"),
    ("dl", "<dt>{a}{title}</a></dt><dd>{plain_summary}</dd><dd>{date}</dd>"),
    ("div", "{head}{date}{summary}{more}"),
    ("div", "{date}{head}{summary}<hr>"),
    ("div", "{heading}{meta}{summary}<p>{onward}</p>"),
    ("div", "{plain_date} {a}{title}</a><br>"),
    ("div", "<p><b>{a}{title}</a></b> {date}<br>{plain_summary}</p>"),
    ("table", "<tr><td>{plain_date}</td><td>{a}{title}</a></td><td>{plain_summary}</td></tr>"),
    ("table", "<tr><td>{count}</td><td>{topic}</td><td>{a}{title}</a></td><td>{author}</td><td>{date}</td></tr>"),
    ("table", "<tr><td>{count}.</td><td>{a}{title}</a> {topic}</td></tr><tr><td>{author} {date} {comments}</td></tr>"),
)


def synthetic_page(seed: int) -> tuple[str, Feed]:
    """Generate a page's HTML, and the feed that it should give."""
    site = _Site(Random(seed))
    return site.page(), Feed("", SITE + "/list/", "", site.items)


class _Site:
    def __init__(self, random: Random) -> None:
        self.random, self.items = random, list[Item]()
        self.style = Random(random.random())
        self.naming = random.choice(["telling", "telling", "meaningless", "none"])
        self.is_semantic = random.random() < 0.55
        self.address, self.date_form = random.choice(_ADDRESSES), random.choice(_DATES)
        self.folder, self.onward = self.word(), random.choice(["Read more", self.words(1, 3), "»"])
        self.title_words = random.choice([(1, 4), (2, 7), (3, 9), (5, 12), (6, 14)])
        self.people = [self.words(2, 2).title() for _ in range(random.choice([1, 3, 20]))]
        self.stop = random.choice([".", ".", "", "…"])
        self.is_terse = False
        self._names: dict[str, str] = {}

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def some(self, make: Callable[[], str], least: int, most: int, between: str = "") -> str:
        return between.join(make() for _ in range(self.random.randint(least, most)))

    def word(self) -> str:
        return self.some(lambda: self.random.choice(_SYLLABLES), 1, 4)

    def words(self, least: int, most: int) -> str:
        return self.some(self.word, least, most, " ").capitalize()

    def day(self) -> datetime:
        return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=self.random.randrange(2000))

    def box(self, tag: str, name: str, content: str) -> str:
        """An element whose class would tell what it is, on a site that has such classes."""
        if name not in self._names:
            telling = self.naming == "telling" and self.chance(0.8)
            self._names[name] = name if telling else "" if self.naming == "none" else "x" + self.word()
        if not self.is_semantic and tag in ("article", "aside", "footer", "header", "main", "nav", "section"):
            tag = "div"
        return f"<{tag} class='{self._names[name]}'>{content}</{tag}>"

    def target(self) -> str:
        slug, number = self.some(self.word, 2, 5, "-"), self.random.randrange(10**4, 10**7)
        parts = {
            "year": self.day().year,
            "month": self.day().month,
            "word": self.folder,
            "short": f"{self.word()}{number % 97}",
        }
        address = self.address.format(slug=slug, number=number, **parts)
        return address if address[0] != "/" else SITE + address

    def link(self, folder: str, text: str) -> str:
        return f"<a href='{folder}/{text.lower().replace(' ', '-')}'>{text}</a>"

    def records(self, least: int, most: int, boxed: bool, wanted: bool = True) -> str:
        """A list in one style. Its items go into the feed if they are `wanted`."""
        random = self.style
        around, form = ("div", random.choice(_BOXED)) if boxed else random.choice(_LISTS)
        shares = {
            "date": 0.7,
            "summary": 0.65 if wanted else 0.2,
            "image": 0.5,
            "topic": 0.4,
            "tags": 0.3,
            "more": 0.3,
            "author": 0.5,
        }
        shares |= {"plain": 0.5, "phrase": 0.3, "rich": 0.3, "minutes": 0.2, "thread": 0.1 * wanted, "echo": 0.1}
        has = {name for name, share in shares.items() if random.random() < share}
        if self.is_terse and wanted:
            has.add(random.choice(["date", "summary"]) if boxed else "date")
        if "<dt>{plain_date}" in form:
            has.add("date")
        tags = {
            "title": random.choice(["h2", "h2", "h3", "h3", "h4", "h1", "div", "div", "p", "strong"]),
            "date": random.choice(["time", "span", "small", "span" if "</a>" in form[-14:] or not boxed else "div"]),
            "summary": random.choice(["p", "p", "div"]),
            "entry": random.choice(["article", "div", "li"]),
        }
        if "{heading}" in form and "{a}{" not in form and "{a}<i" not in form and tags["title"][0] != "h":
            tags["title"] = "h3"
        length = random.choice([(5, 12), (10, 25), (20, 50)])
        rows = [self._record(form, has, tags, length, wanted) for _ in range(self.random.randint(least, most))]
        if boxed:
            rows = [self.box(tags["entry"], "post", row) for row in rows]
            if self.chance(0.15):
                rows = [f"<div>{''.join(rows[n : n + 3])}</div>" for n in range(0, len(rows), 3)]
        elif len(rows) > 5 and self.chance(0.25):  # an archive, year by year
            years = (
                f"<h3>{2024 - n}</h3><{around}>{''.join(rows[n : n + 4])}</{around}>" for n in range(0, len(rows), 4)
            )
            return "".join(years)
        if around == "table":
            rows.insert(0, f"<tr>{self.some(lambda: f'<th>{self.word()}</th>', 3, 4)}</tr>")
        return self.box(around, "list", "".join(rows))

    def _record(self, form: str, has: set[str], tags: dict[str, str], length: tuple[int, int], wanted: bool) -> str:
        title, link, day, summary = (
            self.words(*self.title_words),
            self.target(),
            self.day(),
            self.words(*length) + self.stop,
        )
        a, written, person = f"<a href='{link}'>", day.strftime(self.date_form), self.random.choice(self.people)
        paragraphs = [summary]
        if "rich" in has and "{summary}" in form and not form.startswith("{a}<"):
            paragraphs = [self.paragraph() for _ in range(self.random.randint(1, 3))]
            summary = " ".join(_TAG.sub("", paragraph) for paragraph in paragraphs)
        body = (
            "".join(self.box("p", "text", paragraph) for paragraph in paragraphs)
            if summary != paragraphs[0]
            else summary
        )
        shown = title
        if self.chance(0.06) and len(words := title.split()) > 2:
            shown = " ".join([words[0], f"<em>{words[1]}</em>", *words[2:]])
        if "phrase" in has and "{plain_date}" not in form:
            written = f"{self.folder.title()} {self.onward.lower() if len(self.onward) > 9 else person} {written}"
        stamp = f"<time datetime='{day:%Y-%m-%d}'>{written}</time>"
        optional = {
            "date": stamp if tags["date"] == "time" else self.box(tags["date"], "date", written),
            "summary": f"<h2>{a}{title}</a></h2>" * ("echo" in has and "{head}" in form)
            + self.box(tags["summary"] if body == summary else "div", "summary", body)
            + (self.comments() if "thread" in has and "{head}" in form else ""),
            "image": f"{a}<img src=x></a>",
            "topic": self.box("span", "category", self.link(f"/{self.folder}s", self.words(1, 2))),
            "tags": self.box("div", "tags", self.some(lambda: self.link("/t", self.word()), 1, 4, ", ")),
            "more": f"{a}{self.onward}</a>",
            "author": self.box("span", "author", self.link("/u", person)),
            "minutes": self.box("span", "minutes", f"{self.random.randrange(1, 20)} {self.folder}"),
        }
        if "plain" in has:
            names = ", ".join([person, *self.random.sample(self.people, self.chance(0.3))])
            optional["author"] = self.box("span", "author", f"By {names}")
            optional["tags"] = self.box("div", "tags", self.some(lambda: "#" + self.word(), 1, 3, " "))
        parts = {name: markup if name in has else "" for name, markup in optional.items()}
        parts |= {
            "head": self.box(tags["title"], "title", f"{a}{shown}</a>"),
            "heading": self.box(tags["title"], "title", shown),
            "label": self.box("span", "category", self.words(1, 2)) if "topic" in has else "",
            "meta": self.box("div", "meta", f"{parts['author']} {parts['date']} {parts['minutes']}"),
            "onward": optional["more"],
            "comments": f"<a href='/c?id={self.random.randrange(10**6)}'>{self.random.randrange(90)} {self.folder}</a>",
            "plain_date": written if "date" in has else "",
            "plain_summary": summary if "summary" in has else "",
        }
        markup = form.format(a=a, title=shown, count=self.random.randrange(500), **parts)
        if wanted:
            self.items.append(
                Item(title, link, summary if paragraphs[0] in markup else "", day if written in markup else None)
            )
        return markup

    def menu(self, least: int, most: int, longest: int = 2) -> str:
        folder = self.random.choice(["", "", "/" + self.word(), f"https://{self.word()}.example"])
        if self.chance(0.25):
            return self.some(lambda: self.link(folder, self.words(1, longest)), least, most, " | ")
        return f"<ul>{self.some(lambda: f'<li>{self.link(folder, self.words(1, longest))}</li>', least, most)}</ul>"

    def widget(self) -> str:
        def month() -> str:
            return f"<li><a href='/{(day := self.day()):%Y/%m}/'>{day:%B %Y}</a> ({self.random.randrange(30)})</li>"

        def remark() -> str:
            return f"<li>{self.words(1, 2)}: <a href='{self.target()}#c'>{self.words(*self.title_words)}</a></li>"

        choices: list[tuple[str, Callable[[], str]]] = [
            ("categories", lambda: self.menu(3, 6)),
            ("links", lambda: self.menu(3, 7, 5)),
            ("tagcloud", lambda: self.some(lambda: self.link("/tag", self.word()), 4, 9, " ")),
            ("archive", lambda: f"<ul>{self.some(month, 3, 8)}</ul>"),
            ("about", lambda: f"<p>{self.words(10, 30)} {self.link('', self.words(1, 4))}.</p>"),
            ("comments", lambda: f"<ul>{self.some(remark, 3, 5)}</ul>"),
        ]
        name, make = self.random.choice(choices)
        return self.box("section", f"widget {name}", f"<h3>{self.words(1, 2)}</h3>{make()}")

    def paragraph(self) -> str:
        def marked() -> str:
            words = self.words(1, 6).lower()
            return (
                self.random.choice([f"<a href='{self.target()}'>{words}</a>", f"<em>{words}</em>"])
                + " "
                + self.words(1, 12).lower()
            )

        return f"{self.words(3, 25)} {self.some(marked, 0, 2, ' ')} {self.word()}."

    def prose(self, least: int, most: int) -> str:
        return self.some(
            lambda: f"<h2>{self.words(2, 5)}</h2>" * self.chance(0.2) + f"<p>{self.paragraph()}</p>", least, most
        )

    def stray(self) -> str:
        """A link or two that look like titles, on a page that is no list."""
        a, b, words = f"<a href='{self.target()}'>", f"<a href='{self.target()}'>", self.words(2, 8)
        forms = [
            f"<h3>{self.words(2, 3)} <a href='/list/#reply'>{self.words(2, 2)}</a></h3><p>{self.words(5, 12)}</p>",
            f"<h3>{a}{words}</a></h3><p>{self.words(5, 14)}</p>",
            f"<p>{a}{words}</a></p>",
            f"<div>{a}← {words}</a></div><div>{b}{self.words(2, 8)} →</a></div>",
        ]
        return f"<div>{self.random.choice(forms)}</div>"

    def comments(self) -> str:
        def comment() -> str:
            author = self.link(self.random.choice(["/u", f"https://{self.word()}.example"]), self.words(1, 2))
            day = f"<a href='#c{self.random.randrange(10**5)}'>{self.day():{self.date_form}}</a>"
            return self.box("div", "comment", f"<div>{author} {day}</div><div>{self.prose(1, 2)}</div>")

        return self.box("section", "comments", self.some(comment, 0, 5))

    def content(self, kind: str) -> str:
        title = f"<h1>{self.words(1, 6)}</h1>" * self.chance(0.7)
        if self.chance(0.2):
            title = self.box("h1", "title", f"<a href='/list/'>{self.words(1, 8)}</a>")
        if kind == "article":
            tags = self.box("div", "tags", self.menu(1, 4)) * self.chance(0.5)
            return (
                self.box("article", "post", f"{title}<p>{self.day():{self.date_form}}</p>{self.prose(3, 7)}{tags}")
                + self.comments()
                + self.some(self.stray, 0, 2)
            )
        if kind == "menus":
            return (
                title + self.prose(0, 1) + self.some(lambda: f"<h2>{self.words(1, 2)}</h2>{self.menu(3, 8, 3)}", 0, 3)
            )
        if kind == "portal":

            def section() -> str:
                name = self.words(1, 2)
                self.style.seed(styles[self.chance(0.3)])  # sections tend to look alike
                lists = self.records(1, 3, True) + (self.records(2, 4, False) if has_lists else "")
                return self.box("section", "block", f"<h2>{self.link('', name) if linked else name}</h2>{lists}")

            styles, has_lists = (self.random.random(), self.random.random()), self.chance(0.5)
            linked, self.title_words = self.chance(0.6), (4, 12)
            return self.records(1, 1, True) + self.some(section, 2, 4)
        if self.chance(0.15):  # as short as a menu's entries, so that only dates or summaries tell
            self.title_words, self.address, self.is_terse = (1, 2), "/{short}.html", True
        lead = self.records(1, 1, True) if self.chance(0.12) else ""
        pages = "".join(f"<a href='/list/{number}/'>{number}</a> " for number in range(2, self.random.randrange(3, 8)))
        if self.chance(0.4):
            pages = f"<a href='/list/'>« {self.words(1, 2)}</a> " + "<a href='/list/'>1</a> " * self.chance(0.5)
        pager = self.box("nav", "pagination", f"{pages}<a href='/list/2/'>{self.words(1, 2)} »</a>") * self.chance(0.6)
        records = (
            self.records(*self.random.choice([(1, 1), (2, 3), (3, 4), (3, 4)]), True)
            if kind == "boxed"
            else self.records(3, 8, False)
        )
        if not lead and self.chance(0.12):  # a home page
            return title + self.prose(1, 2) + self.box("section", "recent-posts", f"<h2>Recent posts</h2>{records}")
        return title + self.prose(0, 1) + lead + records + pager

    def page(self) -> str:
        kind = self.random.choices(["boxed", "list", "portal", "article", "menus"], [6, 7, 3, 3, 3])[0]
        main = self.box(*self.random.choice([("main", "main"), ("div", "content")]), self.content(kind))
        if kind in ("boxed", "portal") and self.chance(0.15):  # class names can mislead
            main = f"<div class='{self.random.choice(['widget', 'recent', 'category', 'header'])}'>{main}</div>"
        widgets = self.some(self.widget, 0, 2)
        if kind != "menus" and self.chance(0.45):
            is_marked = (self.is_semantic or self.naming == "telling") and self.chance(0.5)
            heading = self.words(1, 2) if is_marked else "Popular"
            recent = f"<h3>{heading}</h3>{self.records(2, 4, self.chance(0.4), wanted=False)}"
            if len(_TAG.sub("", recent + widgets)) < len(_TAG.sub("", main)):
                widgets += self.box("section", "widget", recent) if is_marked else f"<div>{recent}</div>"
        aside = self.box("aside", "sidebar", widgets)
        menu = self.menu(3, 6)
        if self.chance(0.15):
            menu = self.some(lambda: f"<li>{self.link(SITE, self.words(1, 2))}{self.menu(2, 4, 4)}</li>", 2, 4)
        name = f"<h1><a href='/'>{self.words(1, 4)}</a></h1><p>{self.words(3, 12)}</p>" * self.chance(0.6)
        header = self.box("header", "header", name + self.box("nav", "menu", menu))
        columns = self.some(lambda: f"<div><h4>{self.words(1, 2)}</h4>{self.menu(2, 4, 4)}</div>", 0, 3)
        footer = self.box(
            "footer", "footer", f"{columns}<p>© 2024 {self.link(SITE, self.words(1, 4))} {self.words(2, 12)}</p>"
        )
        return f"<!doctype html><body>{header}<div>{main + aside if self.chance(0.7) else aside + main}</div>{footer}"
