// Keeps a page current by fetching it again and changing only what differs, so that scroll,
// selection, focus, open sections, typed text and a chart's zoom all stay as they are.

import { Idiomorph } from "./vendor/idiomorph/idiomorph.esm.js";

const EVENT_KINDS = ["job", "candidate", "prompt", "feedback", "notice"];
const SOON_MS = 700;
// Time and spend move without an event.
const IDLE_MS = 5000;

const root = document.getElementById("live");
let [events, timer, latest] = [null, 0, 0];
// When the next refresh is due, and whether an event has come since the last one began.
let [due, stale] = [Infinity, false];

const callbacks = {
  beforeNodeMorphed(node, fresh) {
    if (node.localName === "line-chart") {
      const spec = fresh.getAttribute("spec");
      if (spec !== node.getAttribute("spec")) node.setAttribute("spec", spec);
    }
    // What is inside these belongs to their scripts, or to the user.
    return !["line-chart", "episode-replay", "form"].includes(node.localName);
  },
  beforeAttributeUpdated: (name) => name !== "open" && name !== "aria-busy",
};

/** One element of another page, or null if the server does not answer. */
export async function fetchElement(url, id) {
  const text = await fetch(url).then((response) => response.text()).catch(() => "");
  return new DOMParser().parseFromString(text, "text/html").getElementById(id);
}

export async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  // Nothing is scheduled meanwhile, or a slow server's every answer would be overtaken.
  [due, stale] = [0, false];
  const fresh = await fetchElement(location.href, "live");
  if (turn !== latest) return;
  due = Infinity;
  document.getElementById("offline").hidden = Boolean(fresh);
  if (fresh) Idiomorph.morph(root, fresh, { callbacks });
  follow();
}

function refreshWithin(ms) {
  if (performance.now() + ms >= due) return;
  due = performance.now() + ms;
  clearTimeout(timer);
  timer = setTimeout(refresh, ms);
}

function hearEvent() {
  stale = true;
  refreshWithin(SOON_MS);
}

function follow() {
  // A browser allows six connections to a server, so hidden tabs give theirs up.
  const live = "live" in root.dataset && !document.hidden;
  if (live) refreshWithin(stale ? SOON_MS : IDLE_MS);
  if (!live || events?.readyState === EventSource.CLOSED) {
    events?.close();
    events = null;
  }
  if (live && root.dataset.events && !events) {
    events = new EventSource(root.dataset.events);
    for (const kind of EVENT_KINDS) events.addEventListener(kind, hearEvent);
  }
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden || !("live" in root.dataset)) follow();
  else refresh();
});

// Tabs have addresses of their own, but switch without a jump.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  refresh();
});
addEventListener("popstate", refresh);

follow();
