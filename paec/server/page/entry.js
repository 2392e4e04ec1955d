// A source with its editable translation: a sentence under review, a segment of the memory, or a
// suggestion, whose id is in `suggestion`.
"use strict";

// Holds entries by their key, so that an unsaved edit outlasts a new translation or search.
class Entries {
  #kept = new Map();

  // An entry for each of `segments`, which are as the server sends them.
  show(segments) {
    const keyOf = uniqueKeys();
    const shown = new Map();
    for (const segment of segments) {
      const key = keyOf(JSON.stringify([segment.source, segment.context, segment.plural, segment.suggestion]));
      shown.set(key, (this.#kept.get(key) ?? new Entry()).show(segment));
    }
    this.#kept = new Map([...[...this.#kept].filter(([, entry]) => entry.isEdited), ...shown]);
    return [...shown.values()];
  }
}

class Entry {
  static #count = 0;
  #editor;
  #buttons;
  #segment;
  #saved = ""; // the translation without the user's edit
  #change = null; // the last one that was made here
  #isSaving = false;

  constructor() {
    this.form = copyOf("entry");
    this.#buttons = this.form.elements;
    this.#editor = new Editor(this.#part("editor"), (blocked) => this.#edited(blocked));
    this.#part("source").id = `source-${Entry.#count++}`;
    this.#editor.field.setAttribute("aria-describedby", this.#part("source").id);
    this.#editor.field.addEventListener("keydown", (event) => this.#press(event));
    handle(this.form, "submit", () => this.#save(this.#editor.text));
    handle(this.#buttons.force, "click", () => this.#save(this.#editor.text, true));
    handle(this.#buttons.discard, "click", () => this.#discard());
    handle(this.#buttons.undo, "click", () => this.#undo());
    handle(this.#buttons.history, "click", () => this.#toggleHistory());
    handle(this.#buttons.drop, "click", () => this.#remove());
  }

  get isEdited() {
    return this.#editor.text !== this.#saved;
  }

  show(segment) {
    const typed = this.isEdited ? this.#editor.text : null;
    this.#segment = segment;
    this.#saved = segment.target.replace(/\r\n?/g, "\n"); // line ends, as a textarea keeps them
    this.#editor.markup = [...segment.markup.source, ...segment.markup.target];
    this.#editor.text = typed ?? this.#saved;
    highlight(this.#part("source"), segment.source, segment.markup.source);
    this.#part("origin").textContent = segment.id || segment.suggestion ? originOf({ ...segment, time: segment.date }) : "";
    this.#part("current").hidden = !segment.current;
    this.#part("current").lastElementChild.textContent = segment.current ?? "";
    if (segment.fault && typed === null) this.#object(`It fails the checks: ${segment.fault}`, true);
    this.#update();
    if (!this.#part("versions").hidden) attempt(() => this.#loadHistory());
    return this;
  }

  #part(name) {
    return this.form.querySelector(`.${name}`);
  }

  #update() {
    const { save, discard, undo, drop } = this.#buttons;
    const isStored = Boolean(this.#segment.id);
    this.form.classList.toggle("edited", this.isEdited);
    save.textContent = this.isEdited || !this.#saved ? "Save" : "Approve";
    save.classList.toggle("primary", this.isEdited);
    save.hidden = isStored && !this.isEdited;
    discard.hidden = !this.isEdited;
    undo.hidden = !this.#change || undoneChanges.has(this.#change);
    drop.hidden = !isStored && !this.#segment.suggestion;
    drop.textContent = this.#segment.suggestion ? "Reject" : "Remove";

    // What the stored translation does without, such as an entity, is not missed.
    const wanted = this.#segment.markup[this.#saved && !this.#segment.fault ? "target" : "source"];
    const chips = this.#editor.lacking(wanted).map((item) => {
      const chip = Object.assign(element("button", item), { type: "button", className: "chip" });
      chip.addEventListener("click", () => this.#editor.insert(item));
      return chip;
    });
    this.#part("missing").hidden = !chips.length;
    this.#part("missing").lastElementChild.replaceChildren(...chips);
  }

  #edited(blocked) {
    this.#part("hint").textContent = blocked ? "Markup can only be cut, moved or deleted whole." : "";
    this.#object("");
    this.#update();
  }

  #object(problem, mayOverride = false) {
    this.#part("problem").textContent = problem;
    this.#buttons.force.hidden = !mayOverride;
  }

  #press(event) {
    if (event.isComposing) return;
    const step = event.altKey && { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) this.#move(step);
    else if (event.key === "Escape") this.#discard();
    else if (event.key === "Enter" && !event.shiftKey) attempt(() => this.#saveAndGoOn(event.repeat));
    else return;
    event.preventDefault();
  }

  #move(step) {
    const all = [...document.querySelectorAll(".entry textarea")];
    const fields = all.filter((field) => field.checkVisibility());
    const next = fields[fields.indexOf(this.#editor.field) + step];
    next?.focus({ preventScroll: true });
    next?.form.scrollIntoView({ block: "nearest" });
  }

  async #saveAndGoOn(isHeldDown) {
    if (isHeldDown || !this.form.reportValidity()) return;
    const isDone = this.#buttons.save.hidden || (await this.#save(this.#editor.text));
    if (isDone && document.activeElement === this.#editor.field) this.#move(1);
  }

  // The pressed button may be about to go. On a touch screen the field would open the keyboard.
  #keepFocus() {
    const focused = document.activeElement;
    if (this.form.contains(focused) && focused !== this.#editor.field) {
      (focused.matches(":focus-visible") ? this.#editor.field : this.#buttons.history).focus();
    }
  }

  #discard() {
    this.#keepFocus();
    this.#editor.text = this.#saved;
    this.#edited(false);
  }

  // Resolves to whether the memory now has `target`.
  async #save(target, force = false) {
    if (this.#isSaving) return false;
    const { source, context, plural, suggestion } = this.#segment;
    const typed = this.#editor.text;
    let counts;
    this.#isSaving = true;
    try {
      counts = suggestion
        ? await ask("POST", "suggestions/approve", { id: suggestion, target, force })
        : await ask("POST", "segments", { source, target, context, plural, force, restore: true });
    } catch (error) {
      if (error.reason && target !== typed) this.#editor.text = target;
      this.#edited(false);
      this.#object(`Not saved: ${error.reason ?? error.message}`, Boolean(error.reason));
      return false;
    } finally {
      this.#isSaving = false;
    }
    if (counts.outdated) {
      this.#object("Not saved: the memory has a translation with a later date.");
      return false;
    }
    this.#keepFocus();
    if (this.#editor.text === typed) this.#editor.text = target;
    this.#saved = target;
    this.#change = counts.change ?? this.#change;
    this.#edited(false);
    const saved = ["Saved to the memory.", ...counts.terms.map(termNews)].join(" ");
    memoryChanged(counts.change ? saved : "The memory has this already.", counts.change);
    return true;
  }

  async #undo() {
    await undo(this.#change);
    this.#keepFocus();
    this.#update();
  }

  async #remove() {
    if (this.#segment.suggestion) {
      await ask("POST", "suggestions/reject", { id: this.#segment.suggestion });
      this.#discard();
      return memoryChanged("Rejected.", null);
    }
    const { removed, change } = await ask("DELETE", "segments", { id: this.#segment.id });
    this.#change = change;
    memoryChanged(removed ? "Removed from the memory." : "It is no longer in the memory.", change);
    if (change && this.form.contains(document.activeElement)) byId("undo").focus();
  }

  async #toggleHistory() {
    const list = this.#part("versions");
    if (list.hidden) await this.#loadHistory();
    list.hidden = !list.hidden;
    this.#buttons.history.ariaExpanded = String(!list.hidden);
  }

  async #loadHistory() {
    const { id, source, context, plural } = this.#segment;
    const query = id ? { source, context: context ?? "", plural } : { source };
    const { versions } = await ask("POST", "history", query);
    const items = versions.map((version) => {
      const item = copyOf("version");
      highlight(item.querySelector(".target"), version.target, this.#editor.markup);
      item.querySelector(".badge").textContent = version.state;
      item.querySelector(".badge").classList.toggle("ok", version.state === "in use");
      item.querySelector("small").textContent = originOf(version);
      item.querySelector("button").hidden = version.state === "in use";
      handle(item.querySelector("button"), "click", () => this.#save(version.target));
      return item;
    });
    const none = element("li", "The memory has never had this source.");
    this.#part("versions").replaceChildren(...(items.length ? items : [none]));
  }
}

addEventListener("beforeunload", (event) => {
  if (document.querySelector(".entry.edited")) event.preventDefault();
});
