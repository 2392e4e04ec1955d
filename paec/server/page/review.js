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
    for (const passage of passages) {
      let key = passage.source;
      while (cards.has(key)) key += "\n";
      const card = this.cards.get(key) ?? new Card();
      cards.set(key, card.show(passage, entries.splice(0, passage.sentences.length)));
    }
    this.cards = cards;
    this.order();
    focused.focus({ preventScroll: true }); // its entry may have moved to another card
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

// A passage: its status, its sentences, and the segments of the memory behind it.
class Card {
  root = copyOf("passage");
  #cited = new Entries();

  show(passage, entries) {
    this.urgency = passage.risk + (passage.status === "failed");
    // The server has escaped all text in this HTML, and the page's policy lets no script in it run.
    const { body } = new DOMParser().parseFromString(passage.html, "text/html");
    const [verdict, evidence] = body.children;
    this.root.className = `passage ${passage.level}`;
    for (const old of this.root.querySelectorAll(".verdict, .evidence")) old.remove();
    this.root.prepend(verdict);
    this.root.querySelector(".why").append(evidence);
    arrange(this.root.querySelector(".entries"), entries.map((entry) => entry.form));
    this.#offerEditing(evidence, passage.cited);
    return this;
  }

  #offerEditing(evidence, cited) {
    const opened = [];
    for (const item of evidence.querySelectorAll("[data-segment]")) {
      const segment = cited.find(({ id }) => id === Number(item.dataset.segment));
      if (!segment) continue;
      const button = Object.assign(element("button", "Edit"), { type: "button", className: "link" });
      item.querySelector("small").append(button);
      handle(button, "click", () => {
        opened.push(segment);
        const { form } = this.#cited.show(opened).at(-1);
        item.querySelector("div").replaceWith(form);
        form.querySelector("textarea").focus();
      });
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
