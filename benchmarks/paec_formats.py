"""Whether real files come through translation whole, as each format's own parser reads them.

    python benchmarks/paec_formats.py FOLDER [--store STORE --segments 150] [--keep OUTPUT]

FOLDER holds English files of any of the formats, at any depth. Each is translated three times:

- unchanged: every translation is its source, so a file must come out as it went in;
- stress: every segment gains the signs that need escaping, which the parser must read back;
- model: with STORE, a seeded sample of each format's segments goes through the model.

It needs `aapt2`, `java` and Qt's `lconvert` on the PATH, and from PyPI cmarkgfm, openstep-plist,
python-docx, ruamel.yaml, srt and webvtt-py.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cmarkgfm
import docx
import lxml.html
import openstep_plist
import srt
import webvtt
from icu4py.messageformat import MessageFormat
from ruamel.yaml import YAML

from paec._engine import Engine
from paec_control.errors import PaecError
from paec_control.formats.blocks import suffix_of
from paec_control.formats.kinds import CATALOGS, KINDS, open_document
from paec_control.formats.parts import untranslated
from paec_control.text.markup import icu
from paec_control.text.markup.marked import Marked
from paec_control.types import Translation, Unit

SIGNS = "l'été\"<&\\*_`șж😀"
# Written apart from PAEC's own patterns.
PLACEHOLDER = re.compile(
    r"%(?:\d+\$)?(?:#@\w+@|l{0,2}[sdf@])|%\d|%n|%\{\w+\}|\{\{[^{}]+\}\}|\$t\([^()]*\)"
    r"|(?<![\w}] )(?<!\w)\{\w+\}|</?[a-zA-Z]\w*>|700\d"
)
PLURAL = re.compile(r"[/_](?:zero|one|two|few|many)(?=/|$)")
JAVA = """
import java.io.*; import java.nio.file.*; import java.text.*; import java.util.*;
public class Read { public static void main(String[] none) throws Exception {
  var lines = new BufferedReader(new InputStreamReader(System.in));
  for (String name; (name = lines.readLine()) != null; System.out.println()) {
    var bundle = new PropertyResourceBundle(Files.newInputStream(Path.of(name)));
    for (String key : bundle.keySet()) {
      String text = bundle.getString(key);
      boolean hasLoneQuote = text.replaceAll("'[#<|]*'", "").contains("'");
      // A choice's first branch, in which an apostrophe is a typographic one.
      String first = !text.contains(",choice,") ? ""
        : MessageFormat.format(text, 0, 0, 0, 0, 0).replace((char) 0x2019, (char) 39);
      if (text.matches("(?s).*(\\\\{\\\\d|'').*") && !hasLoneQuote)
        text = new MessageFormat(text, Locale.ROOT)
          .format(new Object[] {7000, 7001, 7002, 7003, 7004}).replace("7,00", "700");
      System.out.println(HexFormat.of().formatHex(
        (key + "\\0" + text + first).getBytes("UTF-8")));
    }
  }
}}
"""


class View(NamedTuple):
    frame: Any
    """What translation must not change: keys, placeholders, code, links, times, elements."""
    text: str


def keyed(texts: dict[str, str]) -> View:
    """A plural's placeholders are those of its form `other`."""
    frame = {}
    for key, text in texts.items():
        is_icu = False
        with suppress(Exception):
            is_icu = bool(icu.HEAD.search(text) and MessageFormat(text, "en"))
        found = [re.sub(r"\d+\$", "", each) for each in PLACEHOLDER.findall(text)]
        if not PLURAL.search(key):
            frame[key] = is_icu, set(found) if is_icu else Counter(found)
    return View(frame, "\n".join(texts.values()))


def flat(content: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(content, dict | list):
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            yield from flat(value, f"{path}/{key}")
    else:
        yield path, str(content)


def command(*arguments: object) -> str:
    done = subprocess.run(list(map(str, arguments)), capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ValueError(done.stderr[:300])
    return done.stdout


def android(path: Path) -> View:
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "values", "a.xml")).parent.mkdir()
        copy.write_bytes(path.read_bytes())
        command("aapt2", "compile", copy, "-o", folder)
        dump = command("aapt2", "dump", "apc", Path(folder, "values_a.arsc.flat"))
    texts = {}
    for entry in re.sub(r" src=\S+", "", dump).split("      resource 0x00000000 ")[1:]:
        name, *forms = re.split(r"\n {10}(zero|one|two|few|many|other)=", entry)
        texts[name.split()[0]] = name
        texts |= {f"{name.split()[0]}/{c}": t for c, t in zip(forms[::2], forms[1::2], strict=True)}
    return keyed(texts)


class Java:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._folder = tempfile.TemporaryDirectory()

    def __call__(self, path: Path) -> View:
        if not self._process or self._process.poll() is not None:
            (source := Path(self._folder.name, "Read.java")).write_text(JAVA)
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen(["java", source], text=True, **pipes)
        assert self._process.stdin and self._process.stdout
        print(path, file=self._process.stdin, flush=True)
        texts = {}
        while (line := self._process.stdout.readline()) != "\n":
            if not line:
                raise ValueError(f"java ended with status {self._process.wait()}")
            key, texts[key] = bytes.fromhex(line).decode().split("\0")
        return keyed(texts)


def apple(path: Path) -> View:
    data = path.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    return keyed(dict(openstep_plist.loads(f"{{{text}\n}}")))


def json_view(path: Path) -> View:
    def with_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen = Counter[str]()
        return {"'" * (seen.update([key]) or seen[key] - 1) + key: value for key, value in pairs}

    content = json.loads(path.read_text("utf-8-sig"), object_pairs_hook=with_repeats)
    return keyed(dict(flat(content)))


def yaml_view(path: Path) -> View:
    (content,) = YAML(typ="safe").load(path).values()
    return keyed(dict(flat(content)))


def resx(path: Path) -> View:
    entries = ElementTree.parse(path).iterfind("data")
    return keyed({each.get("name", ""): each.findtext("value") or "" for each in entries})


def qt(path: Path) -> View:
    """Each translation stands for its source, where it has one."""
    texts = {}
    for context in ElementTree.fromstring(command("lconvert", path, "-of", "ts")):
        for message in context.iter("message"):
            key = "/".join(filter(None, [context.findtext("name"), message.findtext("source")]))
            new = message.find("translation[@type='unfinished']")
            forms = [] if new is None else [each.text for each in new.iter("numerusform")]
            text = "" if new is None else (forms or [new.text])[-1]
            is_ours = "paec" in (message.findtext("translatorcomment") or "")
            texts[f"{key}|{message.findtext('comment')}"] = (is_ours and text) or message.findtext(
                "source"
            )
    return keyed(texts)


def xcstrings(path: Path) -> View:
    content, texts, others = json.loads(path.read_text("utf-8")), {}, []
    for key, entry in content["strings"].items():
        own = entry.get("localizations", {})
        source = own.get("en") or {"stringUnit": {"value": key}}
        target = own.get(OTHER_LANGUAGE, source)
        others.append({code: tree for code, tree in own.items() if code != OTHER_LANGUAGE})
        texts |= {p: t for p, t in flat(target, key) if p.endswith("/value") and t.strip()}
    view = keyed(texts)
    return View((view.frame, others), view.text)


def markdown(path: Path) -> View:
    text = path.read_text("utf-8-sig")
    front = re.match(r"---\n.*?\n---\n|", text, re.S)
    assert front
    options = cmarkgfm.cmark.Options.CMARK_OPT_UNSAFE | cmarkgfm.cmark.Options.CMARK_OPT_FOOTNOTES
    page = cmarkgfm.markdown_to_html_with_extensions(
        text[front.end() :], options, ["table", "strikethrough"]
    )
    root = lxml.html.fromstring(f"<div>{page}</div>")
    elements = Counter(
        (each.tag, each.get("href"), each.get("src"), each.text_content() * (each.tag == "code"))
        for each in root.iter("*")
        if not (each.tag == "a" and each.get("id") and not each.get("href"))  # a heading's anchor
    )
    return View((front[0], elements), " ".join(root.xpath("//text() | //@alt | //@title")))


def subrip(path: Path) -> View:
    cues = list(srt.parse(path.read_text("utf-8-sig")))
    frame = [(cue.index, cue.start, cue.end, bool(cue.content.strip())) for cue in cues]
    return View(frame, " ".join(cue.content for cue in cues))


def web_vtt(path: Path) -> View:
    cues = webvtt.read(str(path)).captions
    frame = [(cue.identifier, cue.start, cue.end, cue.voice, bool(cue.text)) for cue in cues]
    return View(
        frame, lxml.html.fromstring(f"<p>{' '.join(c.text for c in cues)}</p>").text_content()
    )


def word(path: Path) -> View:
    docx.Document(str(path))
    elements, texts = Counter[Any](), []
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            if not re.fullmatch(r"word/\w+\.xml", name):
                elements[name, archive.read(name)] += 1
                continue
            root = ElementTree.fromstring(archive.read(name))
            texts += [each.text or "" for each in root.iterfind(".//{*}t")]
            for run in root.iterfind(".//{*}r"):  # runs are joined and cut, so only formats count
                for properties in run.findall("{*}rPr"):
                    run.remove(properties)
                    has_text = any((t.text or "").strip() for t in run.findall("{*}t"))
                    for each in properties.iterfind("*") if has_text else ():
                        if re.search(r"}(?:b|i|u|rStyle|vertAlign|color|strike)$", each.tag):
                            elements[name, each.tag, tuple(sorted(each.attrib.items()))] = 1
            for each in root.iter():
                if not re.search(
                    r"}(?:r|t|lang|proofErr|lastRenderedPageBreak|softHyphen)$", each.tag
                ):
                    attributes = tuple(sorted(each.attrib.items()))
                    elements[name, "*", each.tag, attributes, (each.text or "").strip()] += 1
    return View(elements, "".join(texts))


OTHER_LANGUAGE = "de-XA"  # a pseudo-locale, which no catalog has yet
FORMATS: dict[str, tuple[str, Callable[[Path], View]]] = {
    "md": ("Markdown", markdown),
    "srt": ("SRT", subrip),
    "vtt": ("WebVTT", web_vtt),
    "docx": ("Word", word),
    "xml": ("Android", android),
    "strings": ("Apple .strings", apple),
    "xcstrings": ("Apple .xcstrings", xcstrings),
    "ts": ("Qt", qt),
    "json": ("JSON", json_view),
    "arb": ("ARB", json_view),
    "yml": ("YAML", yaml_view),
    "properties": (".properties", Java()),
    "resx": (".resx", resx),
}


def stressed(unit: Unit) -> Translation:
    """With `SIGNS` before its first word outside markup, if it has one."""
    taken = [(mark.start, mark.end) for mark in Marked.of(unit).marks]
    words = (found.start() for found in re.finditer(r"(?<![^\s>{])[^\W\d]", unit.text))
    at = next((at for at in words if not any(a <= at < b for a, b in taken)), None)
    if at is None:
        return untranslated(unit)
    shift = len(SIGNS) + 1
    codes = tuple((a + shift * (a >= at), b + shift * (a >= at)) for a, b, _ in unit.codes)
    return Translation(f"{unit.text[:at]}{SIGNS} {unit.text[at:]}", codes=codes)


class Trial:
    def __init__(self, folder: Path, output: Path) -> None:
        self.folder, self.output = folder, output
        self.counts = defaultdict[str, Counter[str]](Counter)
        self.units = defaultdict[str, list[Unit]](list)
        self.views: dict[Path, View] = {}

    def translate(
        self, path: Path, name: str, translator: Callable[[Unit], Translation], language: str = "de"
    ) -> tuple[Path, list[Unit], list[Translation]]:
        kind = KINDS[suffix_of(path)]
        language = OTHER_LANGUAGE if suffix_of(path) == "xcstrings" else language
        document = open_document(kind, path, ("en", language))
        data, results = document.filled([translator(unit) for unit in document.units])
        (result := self.output / name / path.relative_to(self.folder)).parent.mkdir(
            parents=True, exist_ok=True
        )
        result.write_bytes(data)
        return result, document.units, list(results)

    def is_whole(self, path: Path, result: Path, signs: int = 0) -> bool:
        before = self.views[path]
        try:
            after = FORMATS[suffix_of(path)][1](result)
        except Exception as error:
            print(f"{result}: the parser refuses it: {error}")
            return False
        found = after.text.count(SIGNS)
        if after.frame != before.frame:
            print(f"{result}: changed: {difference(before.frame, after.frame)!r:.400}")
        elif found < signs:
            print(f"{result}: the signs were read back {found} times, not {signs}")
        return after.frame == before.frame and found >= signs

    def without_model(self, path: Path) -> None:
        suffix = suffix_of(path)
        counts, kind = self.counts[suffix], KINDS[suffix]
        try:
            self.views[path] = FORMATS[suffix][1](path)
        except Exception as error:
            print(f"{path}: left out, as the format's parser refuses it: {error!r:.100}")
            return
        counts["files"] += 1
        start = time.process_time()
        try:
            same = "de" if kind in CATALOGS else "en"
            result, units, _ = self.translate(path, "unchanged", untranslated, same)
        except PaecError as error:
            print(f"refused: {error}")
            del self.views[path]
            return
        counts["milliseconds"] += round(1000 * (time.process_time() - start))
        counts["segments"] += len(units)
        self.units[suffix] += units
        if kind in CATALOGS:  # it has gained translations, and then has none to gain
            again = open_document(kind, result, ("en", OTHER_LANGUAGE if suffix != "ts" else same))
            is_same = again.filled([]).data == result.read_bytes() and self.is_whole(path, result)
        else:
            is_same = result.read_bytes() == path.read_bytes()
        counts["unchanged"] += is_same
        if not is_same:
            print(f"{result}: differs from its input")
        result, units, results = self.translate(path, "stress", stressed)
        changed = sum(SIGNS in each.text for each in results)
        counts["stress failed"] += sum(each.status == "failed" for each in results)
        counts["stress"] += self.is_whole(
            path, result, changed - (suffix == "ts") * sum(bool(u.plural) for u in units)
        )

    def with_model(self, engine: Engine, segments: int) -> None:
        for suffix, units in self.units.items():
            distinct, counts = list(dict.fromkeys(units)), self.counts[suffix]
            sample = random.Random(0).sample(distinct, min(segments, len(distinct)))
            found = dict(zip(sample, engine.translate(sample), strict=True))
            failed = {unit for unit in sample if found[unit].status == "failed"}
            for path in (path for path in self.views if suffix_of(path) == suffix):
                result, own, results = self.translate(
                    path, "model", lambda unit, found=found: found.get(unit) or untranslated(unit)
                )
                if found.keys() & own:
                    counts["model files"] += 1
                    counts["model"] += self.is_whole(path, result)
                failed |= {u for u, t in zip(own, results, strict=True) if t.status == "failed"}
            counts["sampled"], counts["failed"] = len(sample), len(failed)
            with (self.output / f"{suffix}.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(t.record(u.text)) + "\n" for u, t in found.items())


def difference(before: Any, after: Any) -> Any:
    if isinstance(before, dict):
        keys = (key for key in {**before, **after} if before.get(key) != after.get(key))
        return [(key, before.get(key), after.get(key)) for key in keys]
    if isinstance(before, list | tuple) and len(before) == len(after):
        return next(difference(a, b) for a, b in zip(before, after, strict=True) if a != b)
    return before, after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path, help="from English into German")
    parser.add_argument("--segments", type=int, default=150, help="of each format, for the model")
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--keep", type=Path, help="a folder for the translations")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(arguments.folder, arguments.keep or Path(scratch))
        for suffix in arguments.only:
            for path in sorted(arguments.folder.rglob(f"*.{suffix}")):
                trial.without_model(path)
        if arguments.store:
            with closing(Engine(arguments.store)) as engine:
                trial.with_model(engine, arguments.segments)
    print("| Format | Files | Segments | Unchanged | Stress | Model | Failed segments | ms |")
    print("|---|---|---|---|---|---|---|---|")
    for suffix, counts in trial.counts.items():
        print(
            f"| {FORMATS[suffix][0]} | {counts['files']} | {counts['segments']:,} "
            f"| {counts['unchanged']} | {counts['stress']} ({counts['stress failed']} failed) "
            f"| {counts['model']} of {counts['model files']} "
            f"| {counts['failed']} of {counts['sampled']} | {counts['milliseconds']:,} |"
        )


if __name__ == "__main__":
    main()
