"""Random pages of broken markup, in which each word and each linked host is unique."""

import random

NAMES = (
    "a a b font i nobr p p div div span li ul dd h1 h2 button form select option input hr br img "
    "table table tr td td th tbody caption object marquee body head x-y "
    "svg svg svg math mi foreignObject desc annotation-xml g "
    "style style script title textarea xmp iframe noembed noframes"
)
ATTRIBUTES = [
    "",
    "",
    "",
    "",
    "/",
    " color=red",
    " encoding=text/html",
    " x='>'",
    ' x="<!--"',
    " =' x",
]
PIECES = [
    *("<!--", "-->", "--!>", "<!-->", "<!--->", "<![CDATA[", "]]>", "<?", "<!", "</", "</>", "<"),
    *(">", "'", '"', "\0", "&amp;", "&#x41", "&", "<!doctype html>", "é", "<x y="),
]


def soup(seed):
    chance = random.Random(seed)
    parts = ["<!doctype html><body>"]
    for number in range(chance.randint(1, 25)):
        name = chance.choice([str.lower, str.upper])(chance.choice(NAMES.split()))
        choices = [
            f"<{name}{chance.choice(ATTRIBUTES)}>",
            f"</{name}>",
            f" w{number}w ",
            f"<a href=//h{number}.example>",
            chance.choice(PIECES),
        ]
        parts += chance.choices(choices, [9, 4, 4, 1, 2])
    return "".join(parts) + " w99w "
