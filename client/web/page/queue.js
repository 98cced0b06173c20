// The queue's tasks, with their progress and their results.

import { ask } from "./api.js";
import { $, brief, counted, lastName, make, refill } from "./dom.js";

const MOODS = { done: "good", failed: "bad", cancelled: "wary", waiting: "faint" };
export const isOver = (task) => task.state !== "waiting" && task.state !== "running";

function makeResult({ input, output, error }, opened) {
  if (!output) return make("details", { className: "bad" }, make("summary", {}, `${lastName(input)} failed`), make("p", {}, error));
  return make("button", { className: "entry volume", title: output, onclick: () => opened({ kind: "volume", path: output }) },
    make("span", {}, lastName(output)), make("small", {}, "open"));
}

function fillTask(element, task, opened) {
  const [head, body, log] = element.children;
  const warnings = task.log.filter((line) => line.startsWith("warning")).length;
  refill(head, task.state, () => [
    make("span", { title: task.output }, task.batch ? `Batch of ${counted(task.inputs, "scan")}` : lastName(task.output)),
    task.state !== "running" && make("small", { className: MOODS[task.state] }, task.state === "done" ? `done in ${brief(task.seconds, 2)} s` : task.state),
    !isOver(task) && make("button", { className: "cancel", onclick: () => ask("cancel", { task: task.task }) }, "Cancel"),
  ]);
  const left = task.share > 0.02 ? `, ${Math.ceil((task.seconds * (1 - task.share)) / task.share)} s left` : "";
  refill(body, [task.state, task.share], () => [
    task.state === "running" && make("progress", { value: task.share }),
    task.state === "running" && task.things && make("small", {}, `${task.done} of ${task.total} ${task.things}${left}`),
    task.error && make("p", { className: "bad" }, task.error),
    ...task.results.map((result) => makeResult(result, opened)),
  ]);
  log.hidden = !task.log.length;
  log.firstChild.textContent = warnings ? counted(warnings, "warning") : "Log";
  log.firstChild.className = warnings ? "wary" : "faint";
  refill(log.lastChild, task.log, () => task.log.map((line) => make("p", {}, line)));
}

export function showTasks(tasks, opened) {
  const newestFirst = tasks.toReversed();
  $("#queue").hidden = !tasks.length;
  refill($("#tasks"), tasks.map(({ task }) => task), () => tasks.map(() =>
    make("div", { className: "task" }, make("header"), make("div"), make("details", {}, make("summary"), make("div")))));
  newestFirst.forEach((task, i) => fillTask($("#tasks").children[i], task, opened));
}
