// Shows what scrolls sideways, closes the drawers, prints solutions, and completes the commands.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const BOXES = "pre, div.math mjx-container, .pst-scrollable-table-container, .text_html, .wide";
  const article = document.querySelector("article");
  if (!article) return;

  // A link within the page loads nothing, so the theme would leave its drawer open.
  document.addEventListener("click", ({ target }) => {
    target.closest?.("a[href]")?.closest("dialog")?.close();
  });

  // Fade the edge behind which there is more.
  function fade(box) {
    box.classList.toggle("more", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
  }

  // Hold a table's row labels still: its header columns, or else its first column.
  function pinLabels(table) {
    const first = [...(table.tBodies[0]?.rows[0]?.cells ?? [])];
    const label = first.findLast((cell) => cell.tagName === "TH") ?? first[0];
    const cells = [...table.querySelectorAll("th, td")];
    cells.forEach((cell) => cell.classList.remove("label"));
    if (!label) return;
    const start = table.getBoundingClientRect().left;
    const end = label.getBoundingClientRect().right + 1;
    const places = cells.map((cell) => [cell, cell.getBoundingClientRect()]);
    for (const [cell, { left }] of places.filter(([, { right }]) => right <= end)) {
      cell.classList.add("label");
      cell.style.left = `${left - start}px`;
    }
  }

  function mark(box) {
    const scrolls = box.scrollWidth > box.clientWidth + 1;
    const block = box.closest("div.math") ?? box;
    const isHinted = block.previousElementSibling?.matches(".scroll-hint");
    if (scrolls && !isHinted) {
      block.insertAdjacentHTML("beforebegin", '<div class="scroll-hint" aria-hidden="true"></div>');
    } else if (!scrolls && isHinted) {
      block.previousElementSibling.remove();
    }
    if (scrolls) {
      box.tabIndex = 0;
      box.querySelectorAll("table").forEach(pinLabels);
    }
    fade(box);
  }

  // A box changes size when it unfolds, and when the window does.
  const sizes = new ResizeObserver((changes) =>
    requestAnimationFrame(() => changes.forEach(({ target }) => mark(target))),
  );
  Promise.resolve(window.MathJax?.startup?.promise).then(() => {
    for (const box of article.querySelectorAll(BOXES)) {
      sizes.observe(box);
      box.addEventListener("scroll", () => fade(box), { passive: true });
    }
  });

  // Paper cannot unfold a solution.
  addEventListener("beforeprint", () => {
    const folded = article.querySelectorAll("details.dropdown:not([open])");
    folded.forEach((box) => (box.open = true));
    addEventListener("afterprint", () => folded.forEach((box) => (box.open = false)), { once: true });
  });

  // Only the browser knows where the site is hosted.
  const packages = [...article.querySelectorAll("a.package")];
  for (const command of packages[0]?.closest("section").querySelectorAll("pre") ?? []) {
    let text = command.textContent;
    for (const { href, textContent: name } of packages) {
      text = text
        .replace(`install ${name}`, () => `install "${href}"`)
        .replace(`tar xzf ${name}`, (unpack) => `curl -fLO "${href}"\n${unpack}`);
    }
    command.textContent = text;
  }
  article.querySelector(".without-script")?.remove();
});
