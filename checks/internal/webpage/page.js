"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const filter = document.getElementById("filter");
const text = document.getElementById("text");
const gone = document.getElementById("gone");
const boxes = all("fieldset input");
const links = all("nav a[class]");
const objects = all(".object").map((element, i) => ({ element, link: links[i] }));

function wordsOf(object) {
  const owner = object.element.parentElement;
  return object.words ??= [owner.parentElement.firstElementChild, owner.firstElementChild, object.element]
    .map((part) => part.textContent).join(" ").toLowerCase();
}

// An object stays if it has one of the ticked actions and all of the typed words.
function applyFilter() {
  const words = text.value.toLowerCase().split(/\s+/).filter(Boolean);
  const actions = boxes.filter((box) => box.checked).map((box) => box.value);
  const active = words.length + actions.length > 0;
  const inUse = new Set();
  let shown = 0;
  for (const object of objects) {
    const { element, link } = object;
    const stays = (actions.length === 0 || actions.includes(element.dataset.action)) &&
      words.every((word) => wordsOf(object).includes(word));
    element.hidden = link.hidden = !stays;
    if (stays) {
      shown++;
      for (const { parentElement } of [element, link]) inUse.add(parentElement).add(parentElement.parentElement);
    }
  }
  for (const group of all(".cluster, .owner, nav details")) {
    group.hidden = active && !inUse.has(group);
    if (active && inUse.has(group) && group.matches("details")) group.open = true;
  }
  filter.parentElement.classList.toggle("filtered", active);
  document.getElementById("shown").value = active ? `${shown.toLocaleString("en")} of ${objects.length.toLocaleString("en")} shown` : "";
}

// The results start under the filter, however far down the reader was.
function showResults() {
  applyFilter();
  filter.parentElement.scrollIntoView();
}

function clearFilter() {
  text.value = "";
  for (const box of boxes) box.checked = false;
  applyFilter();
}

// A link may lead to something that is folded away or filtered out, or that a later push has taken away.
function reveal(hash) {
  if (!hash) return;
  const named = document.getElementById(hash.slice(1).replaceAll(/%2f/gi, "/"));
  gone.hidden = named !== null;
  const target = named?.closest(".finding") ?? named ?? gone;
  if (target.closest("[hidden]")) clearFilter();
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView();
}

// The keys go on from the focused object, or else from the part of the changes that a link has led to.
function step(by) {
  const shown = all(".owner[open] > .object:not([hidden])");
  const from = document.activeElement.closest(".object, .owner") ??
    (document.activeElement === text ? null : document.querySelector("#objects :target"));
  const lies = (side) => (object) => from.compareDocumentPosition(object) & side;
  const next = !from ? shown[0]
    : by > 0 ? shown.find(lies(Node.DOCUMENT_POSITION_FOLLOWING))
      : shown.findLast(lies(Node.DOCUMENT_POSITION_PRECEDING));
  next?.firstElementChild.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", (event) => reveal(event.target.closest('a[href^="#"]')?.hash));
reveal(location.hash);

if (filter) {
  filter.hidden = false;
  filter.addEventListener("input", showResults);
  addEventListener("keydown", (event) => {
    const keys = event.target === text
      ? { Enter: () => step(1), Escape: clearFilter }
      : { "/": () => text.focus(), j: () => step(1), k: () => step(-1), Escape: clearFilter };
    if (keys[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      keys[event.key]();
    }
  });
}
