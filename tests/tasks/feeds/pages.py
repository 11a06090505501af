"""Small pages of many shapes. The general model's synthetic pages have like shapes, so these are regression tests."""

from datetime import UTC, datetime

from gmcrf.tasks.feeds import Feed, Item

URL = "https://example.org/news/"
TITLES = [
    "Harbour bridge reopens after repairs",
    "Council votes to extend the tram line",
    "Library adds late hours on Thursdays",
    "Orchard volunteers plant ninety trees",
    "Swimming pool closes for the winter",
    "New ferry timetable starts in spring",
    "Market hall wins a design prize",
    "Schools trial a four-day canteen menu",
    "Cycle lanes planned for the old town",
    "Choir marks its fiftieth season",
    "Storm damages the north pier",
    "Museum returns a borrowed telescope",
]
MENU = "<ul>{}</ul>".format(
    "".join(
        f"<li><a href='/{name.lower()}/'>{name}</a></li>" for name in ["Home", "About", "Events", "Shop", "Contact"]
    )
)
FOOTER = (
    "<div><h4>Legal</h4><ul><li><a href='/privacy-policy'>Privacy policy</a></li>"
    "<li><a href='/terms-and-conditions'>Terms and conditions</a></li><li><a href='/jobs'>Work with us</a></li></ul>"
    "<p>© 2024 <a href='/'>The Town Crier</a></p></div>"
)
CLOUD = "<div>{}</div>".format(
    " ".join(f"<a href='/tag/{name}'>{name}</a>" for name in ["boats", "money", "music", "parks", "roads", "sport"])
)
PAGER = "<p><a href=/news/>« Newer</a> <a href=/news/2>2</a> <a href=/news/3>3</a> <a href=/news/2>Older »</a></p>"
MONTHS = "<ul>{}</ul>".format(
    "".join(
        f"<li><a href='/2023/0{n}/'>{name} 2023</a></li>" for n, name in enumerate(["January", "February", "March"], 1)
    )
)


def story(n):
    title = TITLES[n % len(TITLES)]
    summary = f"Residents heard on day {n + 1} of the inquiry what the decision means, and who is going to pay for it."
    link = f"https://example.org/story/{title.lower().replace(' ', '-')}" + f"-{n}" * (n >= len(TITLES))
    return Item(title, link, summary, datetime(2024, 3, 28 - n % 15, tzinfo=UTC))


def rows(form, numbers=range(5)):
    """The form's fields are t, u, s, d and n."""
    items = {n: story(n) for n in numbers}
    return "".join(
        form.format(t=one.title, u=one.link[19:], s=one.description, d=one.date, n=n) for n, one in items.items()
    )


def framed(content, head=""):
    return f"<!doctype html><html><head><title>The Town Crier</title>{head}</head><body>{MENU}{content}{FOOTER}"


def feed_of(numbers):
    return Feed("The Town Crier", URL, "", [story(n) for n in numbers])


POST = (
    "<div class='post'><h2><a href='{u}'>{t}</a></h2><span class='when'>{d:%B %d, %Y}</span>"
    "<p>{s}</p><a href='{u}'>Read more</a></div>"
)

# name -> (what stands around the rows, one row)
SHAPES = {
    "posts": ("<div>{}</div>", POST),
    "table": (
        "<table><tr><th>Date</th><th>Notice</th><th>Office</th></tr>{}</table>",
        "<tr><td>{d:%d.%m.%Y}</td><td><a href='{u}'>{t}</a></td><td><a href='/office/{n}'>Room {n}</a></td></tr>",
    ),
    "dt then dd": ("<dl>{}</dl>", "<dt>{d:%a %d %B %Y}</dt><dd><a href='{u}'>{t}</a></dd>"),
    "dt with dd": ("<dl>{}</dl>", "<dt><a href='{u}'>{t}</a></dt><dd>{s}</dd>"),
    "flat headings": (
        "<div><h1>News</h1>{}</div>",
        "<h3><a href='{u}'>{t}</a></h3><h5>Posted: {d:%B %d, %Y}</h5><p>{s}</p>",
    ),
    "bare lines": ("<p>{}</p>", "{d:%Y-%m-%d} <a href='{u}'>{t}</a><br>"),
    "plain list": ("<h1>Articles</h1><ul>{}</ul>", "<li><a href='{u}'>{t}</a></li>"),
    "wrapped cards": (
        "<div class='grid gap-4'>{}</div>",
        "<a class='block overflow-hidden' href='{u}'><img src='{n}.jpg'><span class='text-xs'>Town</span>"
        "<div class='text-lg font-bold'>{t}</div><div class='text-sm'>{s}</div>"
        "<time datetime='{d:%Y-%m-%d}'>today</time></a>",
    ),
    "overlay link": (
        "<section>{}</section>",
        "<div class='c1'><a href='{u}' class='c2'></a><h3>{t}</h3><p>{s}</p></div>",
    ),
    "only read more": (
        "<div>{}</div>",
        "<article><h2>{t}</h2><small>{d:%d %b %Y}</small><p>{s}</p><a href='{u}'>Weiterlesen</a></article>",
    ),
    "ranked": (
        "<table>{}</table>",
        "<tr><td>{n}.</td><td><a href='{u}'>{t}</a> <a href='/from?site={n}'>example.org</a></td></tr>"
        "<tr><td></td><td>by <a href='/user?id=u{n}'>user{n}</a> "
        "<a href='/item?id=9000{n}'>1{n} comments</a></td></tr>",
    ),
    "chinese": (
        "<ul class='list'>{}</ul>",
        "<li><span>{d:%Y年%m月%d日}</span><a href='{u}' target=_blank>{t}</a></li>",
    ),
    "kickers": (
        "<div>{}</div>",
        "<div class='teaser'><a href='/ressort/{n}' class='kicker'>Politik</a><a href='{u}'><img src=x></a>"
        "<h3 class='teaser__headline'><a href='{u}'>{t}</a></h3><p>{s}</p><div>Von <a href='/autor/{n}'>Kim Berg</a>"
        " | {d:%d}. März 2024</div></div>",
    ),
}

PORTAL = (
    "<div class='top'>"
    + rows("<div class='hero'><a href='{u}'><img src=x><h1>{t}</h1></a><p>{s}</p></div>", [0])
    + "</div>"
    + "".join(
        f"<section><h2><a href='/{name}'>{name.title()}</a></h2>"
        + rows(
            "<article class='tile'><img src=x><h3><a href='{u}'>{t}</a></h3><p>{s}</p></article>", [first, first + 1]
        )
        + "<ul>"
        + rows("<li><a href='{u}'>{t}</a></li>", range(first + 2, first + 5))
        + "</ul></section>"
        for name, first in [("town", 1), ("culture", 6)]
    )
)
