"""Markdown, subtitles and Word documents, and keeping their translations up to date."""

import io
import re
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from markdown_it import MarkdownIt
from translating import Pair, rewritten, saying

from paec import PaecError
from paec_control.formats.parts import untranslated

PAGE = """---
title: Install the client
---

# Install the client

Run `widget update --all` and read the [setup guide](docs/setup.md "A title") before you
open the **main window**, or [go back](#install-the-client).

```sh
widget remove old files
```

| Option | Meaning |
|---|---|
| `quiet` | Hide a \\| b |

- [x] First item
![Main window](images/main.png)
- See [the manual], &copy; and <kbd>Ctrl</kbd>[^1]

> [!NOTE]
> One sentence.
> Another one, at https://example.org/a_b_c.

::: tip
Use {{ site.name }} with $x_1$ and [this]({{ site.url }}/a).
:::

<p align="center">Some <b>html</b></p>

    indented code

[the manual]: https://example.org/manual
[^1]: A note.
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_only_markdown_s_prose_is_translated(tmp_path, ending):
    pair, page = Pair(tmp_path, "a.md"), PAGE.replace("\n", ending)
    assert pair.translate(page, untranslated) == page
    assert pair.asked[1] == (
        'Run `widget update --all` and read the <a href="docs/setup.md">setup guide</a> before you '
        'open the <strong>main window</strong>, or <a href="#install-the-client">go back</a>.'
    )
    expected = page.replace("# Install the client", "# INSTALL THE CLIENT")
    expected = expected.replace(
        "See [the manual], &copy; and", "SEE [THE MANUAL][the manual], © AND"
    )
    prose = (
        "Run `;` and read the [setup guide];before you;open the **main window**, or [go back];"
        "Option;Meaning;Hide a \\| b;First item;Main window;One sentence;Another one, at;Use {;"
        "} with $;$ and [this];Some <;>html<;A note"
    )
    for words in prose.split(";"):
        expected = expected.replace(words, words.upper())
    assert pair.translate(page) == expected


def test_a_heading_that_the_page_links_to_keeps_its_anchor(tmp_path):
    page = "# Set up `it`\n\n## Other\n\n[x](#set-up-it)\n"

    def renamed(unit):
        return rewritten(unit, lambda text: text.replace("Set up", "Los").replace("Other", "Rest"))

    assert Pair(tmp_path, "a.md").translate(page, renamed) == (
        '# Los `it`<a id="set-up-it"></a>\n\n## Rest\n\n[x](#set-up-it)\n'
    )


def test_a_wrapped_paragraph_is_wrapped_again_inside_its_quotation(tmp_path):
    source = "> 1. A first line that is long\n>    and goes on.\n"
    text = "Am Ende der ersten Zeile - 3. Mai # steht nichts, was einen Block öffnet."
    assert Pair(tmp_path, "a.md").translate(source, saying(text)) == (
        "> 1. Am Ende der ersten\n>    Zeile - 3. Mai # steht\n>    nichts, was einen Block\n"
        ">    öffnet.\n"
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The _main_ window", "The *main*window"),
        ('The **"main"** window', 'The <strong>"main"</strong>window'),
    ],
)
def test_emphasis_survives_a_compound(tmp_path, source, expected):
    def compound(unit):
        return rewritten(unit, lambda text: text.replace(" window", "window"))

    assert Pair(tmp_path, "a.md").translate(source, compound) == expected


@pytest.mark.parametrize(
    "frame", ["{}\n", "## {}\n", "- {}\n", "| {} | b |\n|-|-|\n", "{0}\n{0}\n"]
)
@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from([*"*_`[]()<>&#|\\!-+=~:$ ", "1.", "a", "b ", "amp;", "---"]), max_size=7
    )
)
def test_a_translation_is_text_whatever_signs_it_has(tmp_path_factory, frame, signs):
    pair, text = Pair(tmp_path_factory.mktemp("any"), "a.md"), "".join(signs) + "x" + "".join(signs)
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    before, after = (
        parser.parse(page)
        for page in (frame.format("old"), pair.translate(frame.format("old"), saying(text)))
    )
    assert [token.type for token in before] == [token.type for token in after]
    children = next(token for token in after if token.type == "inline").children
    assert {token.type for token in children} <= {"text", "softbreak"}
    assert " ".join(token.content for token in children).split() == text.split()


def test_a_page_s_life(tmp_path):
    pair = Pair(tmp_path, "a.md")
    source = "# Title\n\nOne thing.\n\n```\ncode\n```\n\n- two\n- three\n\nLast thing.\n"
    pair.update(source)
    pair.edit("TWO", "zwei")
    pair.edit("code", "code # unser")
    pair.edit("LAST THING.\n", "LAST THING.\n\nÜbersetzt von uns.\n")
    source = source.replace("One thing", "New start.\n\nFirst thing").replace("```\nc", "```sh\nc")
    expected = (
        "# TITLE\n\nNEW START.\n\nFIRST THING.\n\n```sh\ncode # unser\n```\n\n- zwei\n- THREE\n\n"
        "LAST THING.\n\nÜbersetzt von uns.\n"
    )
    assert pair.update(source) == expected
    assert (pair.asked, pair.learned) == (["New start.", "First thing."], [("two", "zwei")])
    assert pair.update() == expected and not pair.asked and not pair.ledger.outdated

    assert pair.update(source.replace("two", "second")) == expected
    assert pair.ledger.outdated == [11] and not pair.learned
    pair.edit("- zwei\n", "")
    assert pair.update() == expected.replace("zwei", "SECOND")
    pair.edit("- THREE\n", "")
    assert "THREE" not in pair.update() + pair.update(refill=["drafts"])


def test_a_translation_moves_with_its_paragraph(tmp_path):
    pair = Pair(tmp_path, "a.md")
    pair.update("One.\n\nTwo.\n\nThree.\n")
    pair.edit("ONE.", "Eins.")
    assert pair.update("Two.\n\nThree.\n\nOne.\n") == "TWO.\n\nTHREE.\n\nEins.\n"
    assert not pair.asked


def test_a_formatter_is_no_reviewer(tmp_path):
    pair = Pair(tmp_path, "a.md")
    pair.update("* An *item*\n  that wraps\n\n1. one\n2. two\n")
    pair.target.write_bytes(b"- AN _ITEM_ THAT WRAPS\r\n\r\n1. ONE\r\n1. TWO\r\n")
    result = pair.update("* An *item* that\n  wraps\n\n1. one\n2. second\n")
    assert result == "- AN _ITEM_ THAT WRAPS\r\n\r\n1. ONE\r\n2. SECOND\r\n"
    assert not pair.learned


def test_people_s_page_is_adopted_and_only_sure_pairs_are_learned(tmp_path):
    pair = Pair(tmp_path, "a.md")
    target = "# Titel\n\n```\ncode\n```\n\nZwei und drei, in einem.\n"
    pair.target.write_text(target)
    source = "# Title\n\n```\ncode\n```\n\nTwo.\n\nThree, and more words.\n"
    assert pair.update(source) == target
    assert pair.learned == [("Title", "Titel")] and len(pair.ledger.outdated) == 1
    assert pair.update(source + "\n## New\n") == target + "\n## NEW\n"


BLOCKS = st.lists(
    st.tuples(st.sampled_from(["{}.", "## {}", "- {}", "```\n{}\n```", "> {}"]), st.booleans()),
    min_size=1,
    max_size=8,
)


@settings(max_examples=60)
@given(BLOCKS, st.randoms(use_true_random=False))
def test_people_s_words_outlast_any_changes_and_drafts_follow(tmp_path_factory, blocks, random):
    pair, names = Pair(tmp_path_factory.mktemp("life"), "a.md"), (f"word{n}x" for n in range(999))
    page = [frame.format(next(names)) for frame, _ in blocks]
    pair.update("\n\n".join(page) + "\n")
    mine = [
        w
        for block, (_, edits) in zip(page, blocks, strict=True)
        if edits
        for w in re.findall(r"word\w+", block)
    ]
    for word in mine:
        pair.edit(word.upper() if word.upper() in pair.target.read_text() else word, f"mein-{word}")
    for _ in range(3):
        place = random.randrange(len(page))
        new = random.choice(blocks)[0].format(next(names))
        page[place : place + random.randrange(2)] = (
            [new] * random.randrange(2) if page[1:] else [new]
        )
        result = pair.update("\n\n".join(page) + "\n")
        assert all(f"mein-{word}" in result for word in mine)
        assert all(
            target.startswith(f"mein-{source.strip('.')}") for source, target in pair.learned
        )
        if not mine:
            assert result.lower() == "\n\n".join(page) + "\n"
        entries = pair.entries
        assert pair.update() == result and not pair.asked and pair.entries == entries


def test_html_is_kept_up_to_date_too(tmp_path):
    pair = Pair(tmp_path, "a.html")
    page = '<html lang="en">\n<p>One</p>\n<p title="Tip">Two</p>\n</html>\n'
    pair.update(page)
    pair.edit("ONE", "Eins")
    assert pair.update(page.replace("Two", "Second")) == (
        '<html lang="de">\n<p>Eins</p>\n<p title="TIP">SECOND</p>\n</html>\n'
    )
    assert pair.learned == [("One", "Eins")]


VTT = """WEBVTT

NOTE This stays

intro
00:01.000 --> 00:03.500 align:start position:10%
<v Ann>Welcome. This tour &amp; that

00:03.500 --> 00:05.000
<i>go on in
the next cue.</i>

00:05.000 --> 00:07.000
- Is it long
- No

00:20.000 --> 00:22.000
♪ after a <00:21.000>pause ♪
"""


def test_a_sentence_that_spans_cues_is_one_unit(tmp_path):
    pair = Pair(tmp_path, "a.vtt")
    assert pair.translate(VTT, untranslated) == VTT
    assert pair.asked == [
        "Welcome.",
        "This tour & that go on in the next cue.",
        "Is it long",
        "No",
        "after a pause",
    ]
    lines = pair.translate(VTT).split("\n")
    assert [line for line in lines if line not in VTT.split("\n")] == [
        "<v Ann>WELCOME. THIS TOUR &amp; THAT",
        "<i>GO ON IN THE",
        "NEXT CUE.</i>",
        "- IS IT LONG",
        "- NO",
        "♪ AFTER A <00:21.000>PAUSE ♪",
    ]


def subrip(*texts):
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{t}\n" for n, t in enumerate(texts, 1))
    return "\n".join(cues)


@pytest.mark.parametrize(
    ("translation", "shares"),
    [
        (
            "Wenn es regnet, bleiben wir alle zu Hause.",
            ["Wenn es regnet,", "bleiben wir alle zu Hause."],
        ),
        ("Nein.", ["Nein.", "Nein."]),
        ("下雨的话我们都留在家里。", ["下雨的话我们", "都留在家里。"]),
    ],
)
def test_a_translation_is_shared_out_and_leaves_no_cue_empty(tmp_path, translation, shares):
    source = subrip("If it rains today", "we all stay home.")
    assert Pair(tmp_path, "a.srt").translate(source, saying(translation)) == subrip(*shares)


def test_tags_close_within_their_cue_and_titles_stay_apart(tmp_path):
    def longer(unit):
        return rewritten(unit, lambda text: text.replace("two", "two three four five six seven"))

    pair = Pair(tmp_path, "a.srt")
    assert pair.translate(subrip("One <b>two</b>", "and end."), longer) == subrip(
        "One <b>two three four five six</b>", "<b>seven</b> and end."
    )
    pair.translate(subrip("Intro", "Main Part", "Credits").replace("\n\n", "\n"))
    assert pair.asked == ["Intro", "Main Part", "Credits"]
    with pytest.raises(PaecError, match="has no cue"):
        pair.translate("Just text.\n")


def test_new_times_reach_people_s_subtitles(tmp_path):
    pair = Pair(tmp_path, "a.srt")
    pair.update(subrip("If it rains", "we stay.", "Bye."))
    pair.edit("WE STAY.", "bleiben wir.")
    result = pair.update(subrip("Hello.", "If it rains", "we stay.", "Bye."))
    assert result == subrip("HELLO.", "IF IT RAINS", "bleiben wir.", "BYE.")
    assert pair.learned == [("If it rains we stay.", "IF IT RAINS bleiben wir.")]


W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(code, result):
    mark = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    instruction = f"<w:r><w:instrText>{code}</w:instrText></w:r>"
    return mark("begin") + instruction + mark("separate") + run(result) + mark("end")


def docx(*paragraphs):
    body = "".join(f"<w:p>{each}</w:p>" for each in paragraphs)
    parts = {
        "document": ("document.main", "document", f"<w:body>{body}</w:body>"),
        "footnotes": (
            "footnotes",
            "footnotes",
            f"<w:footnote><w:p>{run('A note')}</w:p></w:footnote>",
        ),
        "header1": (
            "header",
            "hdr",
            f"<w:tbl><w:tr><w:tc><w:p>{run('A cell')}</w:p></w:tc></w:tr></w:tbl>",
        ),
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        types = ""
        for name, (kind, root, content) in parts.items():
            archive.writestr(
                zipfile.ZipInfo(f"word/{name}.xml"), f'<w:{root} xmlns:w="{W}">{content}</w:{root}>'
            )
            kind = f"application/x.wordprocessingml.{kind}+xml"
            types += f'<Override PartName="/word/{name}.xml" ContentType="{kind}"/>'
        archive.writestr(zipfile.ZipInfo("[Content_Types].xml"), f"<Types>{types}</Types>")
        archive.writestr(zipfile.ZipInfo("word/media/a.png"), b"\x89PNG")
    return data.getvalue()


def outline(path, part="document"):
    """Each run's content, after the names of its format."""
    root = etree.fromstring(zipfile.ZipFile(path).read(f"word/{part}.xml"))
    elements = (each for each in root.iterfind(".//{*}p//*") if not len(each))
    names = (each.text or etree.QName(each).localname for each in elements)
    return [name for name in names if name != "rPr"]


def test_word_s_runs_are_joined_and_their_formats_follow_the_words(tmp_path):
    source = docx(
        run("Op") + '<w:proofErr/><w:bookmarkStart w:id="1"/>'
        + run("en the ", '<w:lang w:val="en-US"/>')
        + run("main", "<w:b/>") + run(" page ") + field("PAGE", "7") + '<w:bookmarkEnd w:id="1"/>'
        + run(" of ") + f"<w:hyperlink>{run('the site', '<w:u/>')}</w:hyperlink>"
        + '<w:r><w:tab/><w:t>now.</w:t><w:footnoteReference w:id="1"/></w:r>',
        '<w:pPr><w:pStyle w:val="SourceCode"/></w:pPr>' + run("print this"),
    )  # fmt: skip
    pair = Pair(tmp_path, "a.docx")
    pair.translate(source, untranslated)
    assert pair.target.read_bytes() == source
    assert pair.asked == [
        'Open the <g id="1">main</g> page <x id="2"/> of <g id="3">the site</g>\tnow.',
        "A note",
        "A cell",
    ]
    pair.translate(source)
    assert outline(pair.target) == [
        *("bookmarkStart", "OPEN THE ", "b", "MAIN", " PAGE "),
        *("fldChar", "PAGE", "fldChar", "7", "fldChar", " OF ", "u", "THE SITE", "tab", "NOW."),
        *("footnoteReference", "bookmarkEnd", "pStyle", "print this"),
    ]
    assert outline(pair.target, "header1") == ["A CELL"]
    assert zipfile.ZipFile(pair.target).read("word/media/a.png") == b"\x89PNG"
    with pytest.raises(PaecError, match="as a Word document"):
        pair.translate(b"\xd0\xcf\x11\xe0")


def test_a_word_document_that_a_person_has_saved_stays(tmp_path):
    pair = Pair(tmp_path, "a.docx")
    pair.update(docx(run("One"), run("Two")))
    pair.update(docx(run("First"), run("Two")))
    assert pair.asked == ["First"] and outline(pair.target) == ["FIRST", "TWO"]
    with zipfile.ZipFile(pair.target) as old:
        members = {name: old.read(name).replace(b"TWO", b"Zwei") for name in old.namelist()}
    with zipfile.ZipFile(pair.target, "w") as new:
        for name, data in members.items():
            new.writestr(name, data)
    pair.update()
    assert pair.learned == [("Two", "Zwei")] and not pair.asked
    pair.update(docx(run("Other"), run("Two")))
    assert outline(pair.target) == ["FIRST", "Zwei"] and pair.ledger.outdated


def test_a_found_translation_of_an_earlier_source_is_not_learned(tmp_path):
    pair = Pair(tmp_path, "a.md")
    texts = ["Open the window", "Shut the door", "Write the manual", "Pick a folder"]
    pair.target.write_text(before := "".join(f"- {text.upper()}\n" for text in texts))
    grown = [*texts[:2], f"{texts[2]}, and keep it current as the program grows", texts[3]]
    assert pair.update("".join(f"- {text}\n" for text in grown)) == before
    assert [source for source, _ in pair.learned] == [*texts[:2], texts[3]]


def test_a_paragraph_that_people_left_out_is_translated_on_request(tmp_path):
    pair = Pair(tmp_path, "a.md")
    pair.target.write_text("# Titel\n")
    assert pair.update("# Title\n\nNew words.\n") == "# Titel\n" and pair.ledger.outdated
    assert pair.update(refill=["outdated"]) == "# Titel\n\nNEW WORDS.\n"
