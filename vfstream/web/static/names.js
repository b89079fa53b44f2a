// Names in the order of a dictionary, and found without regard to case or accents.

// Unicode does not take these letters apart.
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ", "’": "'" };

const fold = (text) => text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/[ßæœøłđðþıς’]/g, (letter) => PLAIN[letter]);

export class NameIndex {
  constructor(items, nameOf = (name) => name) {
    const { compare } = new Intl.Collator(document.documentElement.lang, { numeric: true });
    this.entries = items.map((item) => ({ item, name: nameOf(item), key: fold(nameOf(item)) }));
    this.entries.sort((a, b) => compare(a.name, b.name));
  }

  // What `text` is a spelling of: the name that it equals, or else all that differ from it in case and accents alone.
  spellings(text) {
    const typed = text.normalize().trim().replace(/\s+/g, " ");
    const wanted = fold(typed);
    const names = this.entries.filter(({ key }) => key === wanted).map(({ name }) => name);
    return names.includes(typed) ? [typed] : names;
  }

  // Each word typed must be in the name. A name typed in full comes first, so that longer ones cannot hide it.
  find(text) {
    const wanted = fold(text).trim();
    const words = wanted.split(/\s+/);
    const found = this.entries.filter(({ key }) => words.every((word) => key.includes(word)));
    return found.sort((a, b) => (b.key === wanted) - (a.key === wanted)).map(({ item }) => item);
  }
}
