// A text field in which markup is highlighted and acts as one character.
//
// It is a plain textarea, so that input methods, spell checking and screen readers work. The
// highlights are a copy of its text that lies behind it.
"use strict";

// The [start, end] of each occurrence in `text` of one of the strings in `markup`.
function markupSpans(text, markup) {
  if (!markup.length) return [];
  const longestFirst = [...new Set(markup)].sort((a, b) => b.length - a.length);
  // Escapes the characters that mean something in a regular expression.
  const literals = longestFirst.map((item) => item.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const matches = text.matchAll(new RegExp(literals.join("|"), "g"));
  return Array.from(matches, (match) => [match.index, match.index + match[0].length]);
}

function highlight(parent, text, markup) {
  const parts = document.createDocumentFragment();
  let done = 0;
  for (const [start, end] of markupSpans(text, markup)) {
    parts.append(text.slice(done, start), element("mark", text.slice(start, end)));
    done = end;
  }
  parts.append(text.slice(done));
  parent.replaceChildren(parts);
}

class Editor {
  #highlights;
  #onChange;
  #before = null;
  #anchor = 0;
  #caret = 0;
  markup = [];

  // `onChange` hears of each edit, and whether it was blocked.
  constructor(root, onChange) {
    this.field = root.querySelector("textarea");
    this.#highlights = root.querySelector(".highlights");
    this.#onChange = onChange;
    this.field.addEventListener("beforeinput", () => this.#remember());
    this.field.addEventListener("input", (event) => this.#guard(event));
    this.field.addEventListener("selectionchange", () => this.#stepOverMarkup());
    // That event comes late on a busy machine, and a key must move on from where the caret is now.
    this.field.addEventListener("keydown", (event) => event.isComposing || this.#stepOverMarkup());
  }

  get text() {
    return this.field.value;
  }

  set text(text) {
    if (this.field.value !== text) this.field.value = text;
    this.#paint();
  }

  insert(text) {
    this.field.focus();
    this.field.setRangeText(text, this.field.selectionStart, this.field.selectionEnd, "end");
    this.#paint();
    this.#onChange(false);
  }

  // Those of `wanted` that the text lacks, or has too few of.
  lacking(wanted) {
    const found = markupSpans(this.text, this.markup).map((span) => this.text.slice(...span));
    return wanted.filter((item) => {
      const place = found.indexOf(item);
      if (place >= 0) found.splice(place, 1);
      return place < 0;
    });
  }

  #paint() {
    highlight(this.#highlights, `${this.text}\n`, this.markup);
  }

  #remember() {
    this.#before = { text: this.text, start: this.field.selectionStart };
  }

  // An edit that cuts into markup is taken back, and the markup is selected instead. That works
  // for every kind of edit, also those of an input method, which cannot be cancelled beforehand.
  #guard(event) {
    const damaged = this.#before && !event.inputType?.startsWith("history") && this.#damaged();
    if (damaged) {
      this.field.value = this.#before.text;
      this.field.setSelectionRange(...damaged);
    }
    this.#before = null;
    this.#paint();
    this.#onChange(Boolean(damaged));
  }

  // The span of the markup inside which the last edit began or ended, if there is one.
  #damaged() {
    const old = this.#before.text;
    const caret = this.field.selectionEnd; // an edit leaves it at the end of what it wrote
    const end = old.length - (this.text.length - caret);
    const limit = Math.min(this.#before.start, caret, end);
    let start = 0;
    while (start < limit && old[start] === this.text[start]) start += 1;
    return markupSpans(old, this.markup).find(([first, last]) =>
      [start, end].some((place) => first < place && place < last),
    );
  }

  // Neither end of the selection rests inside markup: it goes on in the way that it was moving.
  #stepOverMarkup() {
    const { selectionStart, selectionEnd, selectionDirection } = this.field;
    const spans = markupSpans(this.text, this.markup);
    const outside = (place, previous) => {
      const span = spans.find(([start, end]) => start < place && place < end);
      return span ? span[place < previous ? 0 : 1] : place;
    };
    const backward = selectionDirection === "backward";
    const [anchor, caret] = backward ? [selectionEnd, selectionStart] : [selectionStart, selectionEnd];
    this.#caret = outside(caret, this.#caret);
    this.#anchor = anchor === caret ? this.#caret : outside(anchor, caret);
    if (this.#anchor !== anchor || this.#caret !== caret) {
      const ends = [this.#anchor, this.#caret].sort((a, b) => a - b);
      this.field.setSelectionRange(...ends, selectionDirection);
    }
  }
}
