// Unfolds a page, waits until it is drawn, and reports what a reader would find wrong with it.
async ({ functions }) => {
  const article = document.querySelector("article");
  const all = (selector) => [...article.querySelectorAll(selector)];
  const frame = () => new Promise(requestAnimationFrame);
  const start = (element) => (element.querySelector("table") ?? element).textContent.trim().replace(/\s+/g, " ").slice(0, 60);
  all("details").forEach((details) => (details.open = true));
  await window.MathJax?.startup?.promise;
  await Promise.allSettled([document.fonts.ready, ...all("img").map((image) => image.decode())]);
  await frame();
  await Promise.allSettled(document.getAnimations().map(({ finished }) => finished));
  for (let frames = 0; frames < 3; frames++) await frame();

  const prose = article.cloneNode(true);
  prose.querySelectorAll("pre, code, .sig, style, mjx-container").forEach((e) => e.remove());
  const page = document.documentElement;
  const isPhone = innerWidth < 540;

  const slack = (box) => (box.matches("span.math") ? 3 : 1); // an accent overhangs its letter
  const boxes = all("div, pre, p, section, details, span.math, mjx-container")
    .filter((box) => box.scrollWidth > box.clientWidth + slack(box))
    .filter((box) => getComputedStyle(box).overflowX !== "visible");
  const equations = boxes.filter((box) => box.closest(".math"));
  const tables = boxes.filter((box) => box.querySelector("table"));
  const excess = (box) => `${box.scrollWidth - box.clientWidth} px of ${box.id || start(box)}`;
  const hinted = (box) => {
    const before = (box.closest("div.math") ?? box).previousElementSibling;
    const isFaded = getComputedStyle(box).maskImage !== "none";
    return isFaded && before?.matches(".scroll-hint") && before.offsetHeight;
  };

  // At either end of its scroll, the first row shows its label and a whole value beside it.
  function isReadable(box) {
    const cells = [...box.querySelector("tbody tr").cells];
    const labels = Math.max(1, cells.filter((cell) => cell.tagName === "TH").length);
    const edges = (element) => element.getBoundingClientRect();
    const readable = [0, box.scrollWidth].every((scroll) => {
      box.scrollTo({ left: scroll, behavior: "instant" });
      const shows = (cell) =>
        edges(cell).left >= edges(cells[labels - 1]).right - 2 &&
        edges(cell).right <= edges(box).right + 2;
      return edges(cells[0]).left >= edges(box).left - 2 && cells.slice(labels).some(shows);
    });
    box.scrollTo({ left: 0, behavior: "instant" });
    return readable;
  }

  // A function that readers call may name a row.
  const PYTHON = /\b[a-z]+(_[a-z]{2,})+\b(?!=)|\b(NaN|nan|inf)\b|^(True|False|None|<NA>)$/g;
  const cells = all(".cell_output :is(th, td)").map((cell) => cell.textContent.trim());
  const names = cells.flatMap((text) => text.match(PYTHON) ?? []);

  // Labels are drawn at 10 points and 120 dots to the inch, in a file of twice that.
  const labelHeight = (image) => ((10 * 240) / 72) * (image.width / image.naturalWidth);
  const figures = all(".cell_output img");
  const CODE = /\(\d+,( \d+,?)*\)(?!:)|\w=\w|\b[a-zA-Zφψ]_\w+|\d[+-][\d.]+j/g;
  const findings = all(".cell_output li").filter((item) => item.textContent.includes("Tested:"));

  return {
    "small labels": figures.filter((image) => labelHeight(image) < 9.5).map((image) => image.alt),
    "code in a check": findings.flatMap((item) => item.lastChild.textContent.match(CODE) ?? []),
    "empty pointer": all(".field-list").flatMap((list) => list.textContent.match(/See above/g) ?? []),
    "broken maths": [
      ...all('mjx-merror, [mathcolor="red"]').map((error) => error.textContent),
      ...(prose.textContent.match(/.{0,30}(\$|\\[a-zA-Z(\[]).{0,30}/g) ?? []),
    ],
    "raw markup": prose.textContent.match(/.{0,30}(:::|\]\(|\*\*\w|`).{0,30}/g) ?? [],
    "missing image": all("img").filter((image) => !image.naturalWidth).map((image) => image.src),
    // Sphinx puts the file's name where alt text is missing.
    "no alt text": all("img").filter((i) => /^\s*$|\.(png|svg)$/.test(i.alt)).map((i) => i.src),
    "sideways scrolling": page.scrollWidth > page.clientWidth ? [`${page.scrollWidth} px`] : [],
    "clipped equation": equations.map(excess),
    "clipped table": tables.filter((box) => !isPhone || !isReadable(box)).map(excess),
    "scrolls unannounced": boxes.filter((box) => !hinted(box)).map(excess),
    "Python name in a table": [...new Set(names)].filter((name) => !functions.includes(name)),
    "stammering cell": cells.filter((text) => /\b([a-z]{4,}) \(.*\b\1\)/.test(text)),
  };
}
