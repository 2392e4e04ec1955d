// The Review view: a text, and a card for each passage of its translation.
"use strict";

const review = {
  ask: latestOnly(byId("review-view")),
  entries: new Entries(),
  query: null, // the text and context that are shown
  cards: new Map(), // by their passage's source, in the order of the text

  async load(query = this.query) {
    if (!query) return;
    const { translation, passages } = await this.ask("review", query);
    this.query = query;
    const focused = document.activeElement;
    const entries = this.entries.show(passages.flatMap((passage) => passage.sentences));
    const cards = new Map();
    const keyOf = uniqueKeys();
    for (const passage of passages) {
      const key = keyOf(passage.source);
      const card = this.cards.get(key) ?? new Card();
      cards.set(key, card.show(passage, entries.splice(0, passage.sentences.length)));
    }
    this.cards = cards;
    this.order();
    const refocused = focused.isConnected ? focused : byId("counts"); // it may have moved, or gone
    refocused.focus({ preventScroll: true });
    byId("target").textContent = translation;
    this.count(passages);
  },

  order() {
    const cards = [...this.cards.values()];
    if (byId("riskiest").checked) cards.sort((a, b) => b.urgency - a.urgency);
    arrange(byId("passages"), cards.map((card) => card.root));
  },

  count(passages) {
    const total = (status) =>
      passages.flatMap((passage) => (passage.status === status ? passage.sentences : [])).length;
    const counts = { failed: total("failed"), "to review": total("review"), ok: total("ok") };
    const parts = Object.entries(counts).filter(([, count]) => count);
    byId("counts").textContent = parts.map(([name, count]) => `${count} ${name}`).join(" · ");
    byId("untranslated").textContent = counts.failed
      ? `${counted(counts.failed, "sentence")} failed. A line with a failed sentence is left untranslated.`
      : "";
    byId("overview").hidden = byId("shortcuts").hidden = !passages.length;
  },
};

// A passage: its status, its sentences, its terms, and the segments of the memory behind it.
class Card {
  root = copyOf("passage");
  #opened = new Map();

  show(passage, entries) {
    this.urgency = passage.risk + (passage.status === "failed");
    // The server has escaped all text in this HTML, and the page's policy lets no script in it run.
    const { body } = new DOMParser().parseFromString(passage.html, "text/html");
    const [verdict, used, evidence] = body.children;
    this.root.className = `passage ${passage.level}`;
    for (const old of this.root.querySelectorAll(".verdict, .terms, .evidence")) old.remove();
    this.root.prepend(verdict);
    this.root.querySelector(".why").before(used);
    passage.terms.forEach((term, place) => {
      if (term.status === "learned") used.children[place].firstElementChild.append(...decisions(term));
    });
    this.root.querySelector(".why").append(evidence);
    arrange(this.root.querySelector(".entries"), entries.map((entry) => entry.form));
    this.#offerEditing(evidence, passage.cited);
    return this;
  }

  // A cited segment becomes an entry on request, and stays one while it is cited.
  #offerEditing(evidence, cited) {
    for (const item of evidence.querySelectorAll("[data-segment]")) {
      const segment = cited.find(({ id }) => id === Number(item.dataset.segment));
      if (!segment) continue;
      const key = JSON.stringify([segment.source, segment.context, segment.plural]);
      const open = () => {
        const entry = this.#opened.get(key) ?? new Entry();
        this.#opened.set(key, entry);
        item.querySelector("div").replaceWith(entry.show(segment).form);
        return entry.form;
      };
      const button = Object.assign(element("button", "Edit"), { type: "button", className: "link" });
      item.querySelector("small").append(button);
      handle(button, "click", () => open().querySelector("textarea").focus());
      if (this.#opened.has(key) && !evidence.contains(this.#opened.get(key).form)) open();
    }
  }
}

handle(byId("translate"), "submit", async () => {
  say("");
  await review.load({ q: byId("source").value, context: byId("context").value || null });
});
byId("source").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("translate").requestSubmit();
  if (event.key === "ArrowDown" && event.altKey) byId("passages").querySelector("textarea")?.focus();
});
byId("riskiest").addEventListener("change", () => review.order());
