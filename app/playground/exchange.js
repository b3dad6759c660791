// One turn on the page. It is drawn by the same steps as it streams and after a reload.

import { Prose, claim, detail, element } from "./shading.js";
import { explained, folded, row } from "./verdict.js";

export class Exchange {
  #prose = new Prose();
  #thoughts = element("p", "text note");
  #reasoning = element("details", "", element("summary", "", "Reasoning"), this.#thoughts);
  #evidence = folded("Evidence in the sources", []);
  #reply = element("article", "assistant", this.#reasoning, this.#prose.node, this.#evidence);

  constructor(turn) {
    this.node = element("div", "exchange", element("p", "user text", turn.question), this.#reply);
    this.#reasoning.hidden = this.#evidence.hidden = this.#evidence.open = true;
    this.#evidence.className = "evidence";
    this.add(turn);
  }

  /** `answering`: the text may be part of the answer, which is known only at the end. */
  add({ reasoning, content, claims, answering }) {
    if (reasoning) {
      this.#thoughts.append(reasoning);
      this.#reasoning.hidden = false;
    }
    if (content) this.#prose.append(answering ? element("u", "", content) : content);
    if (claims.length) this.#prose.shade(claims, claim);
    for (const { text, probability, evidence } of claims.filter((each) => "evidence" in each)) {
      const quoted = evidence
        ? element("blockquote", "", evidence.text)
        : element("p", "", "Nothing in the sources bears on this.");
      this.#evidence.lastChild.append(row(probability, element("p", "about", text), quoted));
      this.#evidence.hidden = false;
    }
  }

  end(turn, retry) {
    if (turn.correctness) {
      const { answer, probability, basis } = turn.correctness;
      const quality = basis === "sources" ? "supported" : "right";
      const unshaded = answer && !turn.claims.length ? [{ ...answer, probability }] : [];
      this.#prose.shade(unshaded, (each) => detail(each, quality));
      this.#reply.append(...explained(turn));
      return;
    }
    const button = element("button", "retry", "Try again");
    button.addEventListener("click", retry);
    const words = turn.failure ?? "The page was left before the reply ended.";
    const unchecked = turn.content ? " What is not shaded has not been checked." : "";
    this.#reply.append(element("p", "failure", element("span", "", words + unchecked), button));
  }
}
