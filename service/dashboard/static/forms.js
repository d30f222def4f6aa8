// Forms and downloads act through the REST API, and its complaints appear beside their cause.

import { refresh } from "./live.js";

/** The response, unless it is an error: that is thrown as its problem document. */
export async function ask(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.ok) return response;
  const silence = { detail: "the server does not answer" };
  throw (await response?.json().catch(() => null)) ?? silence;
}

export function clearProblems(scope) {
  for (const note of scope.querySelectorAll(".problem")) note.remove();
  for (const field of scope.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

/** Put a message under a field, or else at the end of the form. */
export function showProblem(form, field, message) {
  const note = Object.assign(document.createElement("p"), { className: "problem", role: "alert" });
  note.textContent = message;
  if (!field) return form.append(note);
  field.ariaInvalid = "true";
  field.closest("details:not([open])")?.toggleAttribute("open");
  field.after(note);
}

/** The named fields that are filled in. `budget.usd` becomes `{budget: {usd}}`. */
function body(form) {
  const fields = {};
  for (const input of form.elements) {
    if (!input.name || !input.value.trim()) continue;
    const path = input.name.split(".");
    const parent = path.slice(0, -1).reduce((object, key) => (object[key] ??= {}), fields);
    parent[path.at(-1)] = input.type === "number" ? input.valueAsNumber : input.value;
  }
  return JSON.stringify(fields);
}

async function submit(form) {
  const headers = { "Content-Type": "application/json" };
  try {
    const response = await ask(form.action, { method: "POST", headers, body: body(form) });
    if (form.dataset.opens) return location.assign(form.dataset.opens + (await response.json()).id);
    form.reset();
    await refresh();
  } catch (problem) {
    const errors = problem.errors?.length ? problem.errors : [{ message: problem.detail }];
    for (const { field = "", message } of errors) {
      const named = ({ name, type }) => name && type !== "hidden" && `${field}.`.startsWith(`${name}.`);
      showProblem(form, [...form.elements].find(named), message);
    }
    form.querySelector("[aria-invalid]")?.focus();
  }
}

/** An export takes a worker a while, and can fail: a plain link would show neither. */
async function download(link) {
  try {
    const response = await ask(link.href);
    const [, name] = response.headers.get("Content-Disposition")?.match(/filename="(.*)"/) ?? [];
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: name ?? link.download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (problem) {
    alert(`The download failed: ${problem.detail}`);
  }
}

/** `navigator.clipboard` is missing over plain HTTP, which is how a lab's server is reached. */
function copy(button) {
  const parts = [...document.querySelectorAll(button.dataset.copy)];
  const fill = (event) => {
    event.clipboardData.setData("text/plain", parts.map((part) => part.textContent).join("\n\n"));
    event.preventDefault();
    button.textContent = "Copied";
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

async function whileBusy(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  await work(element);
  element.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if ("plain" in form.dataset) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  clearProblems(form);
  whileBusy(form, submit);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[download]");
  if (link) {
    event.preventDefault();
    whileBusy(link, download);
  }
  const button = event.target.closest("[data-copy]");
  if (button) copy(button);
});
