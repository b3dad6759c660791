// A reply's text with its claims and details. Text only ever enters the page as text nodes.

import { band, percent } from "./words.js";

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** `text`, which begins at `origin`, with `draw(part)` for each part. Offsets are code points. */
export function spliced(text, parts, draw, origin = 0) {
  const points = Array.from(text);
  const between = (start, end) => points.slice(start - origin, end - origin).join("");
  const starts = [origin, ...parts.map(({ end }) => end)];
  const pieces = parts.flatMap((part, index) => [between(starts[index], part.start), draw(part)]);
  return [...pieces, between(starts.at(-1), Infinity)];
}

export function detail({ text, probability }, quality) {
  const mark = element("mark", band(probability).name, text);
  mark.tabIndex = 0;
  mark.dataset.tip = `${percent(probability)} chance of being ${quality}`;
  return mark;
}

export function claim({ text, start, probability, details, evidence }) {
  const quality = evidence === undefined ? "right" : "supported";
  const pieces = spliced(text, details, (each) => detail(each, quality), start);
  const span = element("span", `claim ${band(probability).name}`, ...pieces);
  span.dataset.chance = percent(probability); // Drawn by the style, so it is not copied as text.
  return span;
}

/** Text that grows. What has been shaded is never drawn again, so it keeps focus and selection. */
export class Prose {
  #tail = element("span", "");
  #shaded = 0; // Code points before the tail.
  node = element("p", "text", this.#tail);

  append(piece) {
    this.#tail.append(piece);
  }

  shade(parts, draw) {
    const pieces = spliced(this.#tail.textContent, parts, draw, this.#shaded);
    this.#tail.textContent = pieces.pop();
    this.#tail.before(...pieces);
    this.#shaded = parts.at(-1)?.end ?? this.#shaded;
  }
}
