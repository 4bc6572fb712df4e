// Ranks the sections that search.py lists. Sphinx's language_data.js gives Stemmer and stopwords.
"use strict";

const WORD = /[\p{L}\p{N}]+/gu;
const EXCERPT = 240; // characters
const LEAD_IN = 60; // of which so many precede the first match
const MOST_RESULTS = 50;

// One spelling for each word: no accents, and British endings.
const spelt = (word) =>
  word
    .toLowerCase()
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/(?<=\w{3}[iy])z(?=e|ing|ation)/, "s")
    .replace(/(?<=behavi|col|neighb|fav)or/, "our")
    .replace(/(?<=model|label)(?=ed|ing)/, "l")
    .replace(/^center/, "centre");

function showResults(sections) {
  const typed = new URLSearchParams(location.search).get("q");
  const query = typed.trim().replace(/^oc(book)?\./, "").replace(/\be-dmd\b/i, "EDMD");
  const stemmer = new Stemmer();
  const stems = new Map();
  const stem = (word) => stems.get(word) ?? stems.set(word, stemmer.stemWord(word)).get(word);
  const words = (text) => {
    const all = (text.match(WORD) ?? []).map(spelt);
    const telling = all.filter((word) => !stopwords.includes(word));
    return telling.length ? telling : all;
  };
  const asked = [...new Set(words(query))];
  const answers = (word, wanted) =>
    stem(word) === stem(wanted) || (wanted.length > 3 && word.startsWith(wanted));
  const holdsAll = (found) => asked.every((wanted) => found.some((word) => answers(word, wanted)));
  const isAsked = (word) => asked.some((wanted) => answers(word, wanted));
  // How much of a heading or a bold term the query accounts for.
  const share = (text) => {
    const found = words(text.replace(/^[\d.]+ /, ""));
    return holdsAll(found) ? found.filter(isAsked).length / found.length : 0;
  };

  function score({ address, title, defines, text }) {
    const found = words(`${title} ${text}`);
    if (!asked.length || !holdsAll(found)) return 0;
    const phrases = found.filter((_, at) => holdsAll(found.slice(at, at + asked.length))).length;
    const isEntry = !title.includes(" ") && `.${title}`.endsWith(`.${query}`);
    const defined = Math.max(0, ...defines.map(share));
    const isReference = address.includes("#ocbook.");
    // An entry's name is a weaker sign than a heading, unless it was typed as a name.
    const named = isReference && query.includes(" ") ? 4 : 10;
    return 1 + Math.log1p(phrases) + named * share(title) + 6 * defined + 10 * isEntry;
  }

  function excerpt(text) {
    const matches = [...text.matchAll(WORD)].filter(([word]) => isAsked(spelt(word)));
    const together = (first) =>
      holdsAll(words(text.slice(first.index, first.index + EXCERPT - LEAD_IN)));
    const first = (matches.find(together) ?? matches[0])?.index ?? 0;
    let at = first > LEAD_IN ? text.lastIndexOf(" ", first - LEAD_IN) + 1 : 0;
    const stop = `${text} `.indexOf(" ", Math.min(at + EXCERPT, text.length));
    const paragraph = element("p", at ? "… " : "", { className: "context" });
    for (const { 0: word, index } of matches) {
      if (index < at || index >= stop) continue;
      paragraph.append(text.slice(at, index), element("span", word, { className: "highlighted" }));
      at = index + word.length;
    }
    paragraph.append(text.slice(at, stop), stop < text.length ? " …" : "");
    return paragraph;
  }

  const ranked = sections
    .map((section) => ({ ...section, score: score(section) }))
    .filter((section) => section.score)
    .sort((a, b) => b.score - a.score);
  const list = element("ul", "", { className: "search" });
  for (const { address, page, title, text } of ranked.slice(0, MOST_RESULTS)) {
    const link = element("a", title === page ? page : `${page} › ${title}`, { href: address });
    list.appendChild(element("li")).append(link, excerpt(text));
  }
  let summary = `Sections that match: ${ranked.length}.`;
  if (ranked.length > MOST_RESULTS) summary += ` These are the best ${MOST_RESULTS}.`;
  if (!ranked.length) summary = "No section has all of those words.";
  const status = element("p", summary, { className: "search-summary" });
  document.getElementById("search-results").append(status, list);
}

function element(tag, textContent = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent, ...properties });
}

// The index is large, so only a search loads it: as a script, which works from a disk too.
document.addEventListener("DOMContentLoaded", () => {
  const query = new URLSearchParams(location.search).get("q");
  if (!query || DOCUMENTATION_OPTIONS.pagename !== "search") return;
  document.querySelectorAll("input[name=q]").forEach((input) => (input.value = query));
  document.body.append(element("script", "", { src: "sections.js" }));
});
