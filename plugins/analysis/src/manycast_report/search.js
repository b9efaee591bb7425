// Finding series by name. Case, accents and punctuation are ignored.

// Letters that Unicode does not take apart into a plain letter and an accent.
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ" };

// A number is a word of its own, so "store1" and "store_1" are both "store 1".
function wordsOf(text) {
  const plain = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f'’]/g, "")
    .replace(/[ßæœøłđðþıς]/g, (letter) => PLAIN[letter]);
  return plain.match(/\p{N}+|[\p{L}\p{M}]+/gu) ?? [];
}

// How well a name's words fit those asked for, as scores in order of weight; or null if they do not.
function fit(asked, words) {
  const joined = words.join("");
  if (!asked.every((word) => joined.includes(word))) return null;
  const is = (own, word) => own?.replace(/^0+(?=\d)/, "") === word || own === word;
  const count = (test) => asked.filter(test).length;
  return [
    count((word) => words.some((own) => is(own, word))),
    count((word) => words.some((own) => own.startsWith(word))),
    // In "store 1 item 2", each number belongs to the word before it.
    count((word, n) => n && words.some((own, at) => is(own, word) && is(words[at - 1], asked[n - 1]))),
    Number(joined === asked.join("")),
  ];
}

// Returns a function from a query to the places of the names that match it, best first.
function searcher(names) {
  let words;
  return (query) => {
    const [text, asked] = [query.trim(), wordsOf(query)];
    const places = [...names.keys()];
    // Nothing but punctuation is looked for as it is.
    if (!asked.length) return places.filter((place) => names[place].includes(text));
    words ??= names.map(wordsOf);
    const fits = words.map((own, place) => fit(asked, own)?.concat(Number(names[place] === text)));
    const gap = (one, other) => fits[other].map((score, at) => score - fits[one][at]).find(Boolean);
    return places.filter((place) => fits[place]).sort((one, other) => gap(one, other) ?? 0);
  };
}
