// The form for a new job: uploading an environment, and showing the chosen one beside the form.

import { ask, clearProblems, showProblem } from "./forms.js";
import { fetchElement } from "./live.js";

// Measuring occupies a simulator, so arrowing through the list must not ask for every entry.
const SETTLE_MS = 500;

const form = document.getElementById("new-job");
const { env, task, metric, upload } = form.elements;
let settling = 0;

async function describe(id, wait = false) {
  const card = await fetchElement(`/envs/${encodeURIComponent(id)}?wait=${wait}`, "environment");
  if (!card || id !== env.value) return;
  document.getElementById("environment").replaceWith(card);
  task.placeholder = card.dataset.task;
  metric.placeholder = card.dataset.metric;
  if ("measuring" in card.dataset) describe(id, true);
}

function describeSoon() {
  clearTimeout(settling);
  if (env.value) settling = setTimeout(describe, SETTLE_MS, env.value);
}

upload.addEventListener("change", async () => {
  clearProblems(form);
  if (!upload.files.length) return;
  try {
    const response = await ask("/api/v1/envs", { method: "POST", body: upload.files[0] });
    const { id, name } = await response.json();
    env.add(new Option(`${name} (just uploaded)`, id, false, true));
    describe(id);
  } catch (problem) {
    showProblem(form, upload, problem.detail);
    upload.value = "";
  }
});
env.addEventListener("change", describeSoon);
// The browser may have restored a choice.
describeSoon();
