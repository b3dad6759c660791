// The one tooltip: the `data-tip` of whatever was last pointed at or focused.

const tip = document.getElementById("tip");
let target = null;

function show(element) {
  target?.removeAttribute("aria-describedby");
  target = element?.closest?.("[data-tip]");
  tip.hidden = !target;
  if (!target) return;
  tip.textContent = target.dataset.tip;
  target.setAttribute("aria-describedby", tip.id);
  const [{ left, top, width }] = target.getClientRects();
  const room = document.documentElement.clientWidth - tip.offsetWidth - 4;
  tip.style.left = `${Math.max(4, Math.min(left + (width - tip.offsetWidth) / 2, room))}px`;
  tip.style.top = `${top - tip.offsetHeight - 6}px`;
}

export function watchForTips() {
  addEventListener("focusin", (event) => show(event.target));
  addEventListener("focusout", () => show(null));
  addEventListener("mouseover", (event) => event.target.closest?.("[data-tip]") && show(event.target));
  addEventListener("mouseout", (event) => event.target === target && show(document.activeElement));
  addEventListener("keydown", (event) => event.key === "Escape" && show(null));
  addEventListener("scroll", () => show(target?.isConnected ? target : null), { capture: true });
}
