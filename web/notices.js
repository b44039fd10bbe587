// Shows the pack's notices and errors in full, on the node and on each block around it, while they are true.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { afterCalling, allNodes, isOurs, rootGraph, widgetNamed } from "./graph.js";

const WIDGET = "mct_notice";
const MARGIN = 6;
const STYLE = `
  .mct-notice { font: 12px/16px sans-serif; color: var(--input-text); overflow: hidden auto; overflow-wrap: anywhere; }
  .mct-notice p { margin: 0 0 4px; padding: 3px 6px; border-left: 3px solid #888; background: var(--comfy-input-bg); }
  .mct-notice .warning { border-color: #e8a317; }
  .mct-notice .error { border-color: #e5484d; }`;

// Workflow id -> node id in the prompt -> [{ level, text }]. It outlives an undo or a change of tab.
const reports = new Map();
let running = new Map();

function absentModel(node) {
  const { value, options } = widgetNamed(node, "model") ?? {};
  if (!Array.isArray(options?.values) || options.values.includes(value)) return [];
  const text = `There is no model ${value}. Put the file in ComfyUI's models/mct folder and press R, or choose another.`;
  return [{ level: "error", text }];
}

function refresh() {
  const reported = reports.get(rootGraph()?.id);
  const nodes = new Map(allNodes());
  const lines = new Map([...nodes.values()].map((node) => [node, new Map()]));
  for (const [id, node] of nodes) {
    if (!isOurs(node.type)) continue;
    const path = id.split(":");
    for (const { level, text } of [...absentModel(node), ...(reported?.get(id) ?? [])]) {
      path.forEach((_, depth) => lines.get(nodes.get(path.slice(0, depth + 1).join(":"))).set(text, level));
    }
  }
  for (const [node, own] of lines) show(node, own);
}

function show(node, lines) {
  const old = widgetNamed(node, WIDGET);
  const text = [...lines.keys()].join(" ");
  if ((old?.value ?? "") === text) return;
  let height = node.size[1];
  if (old) {
    node.removeWidget(old);
    height -= old.addedHeight;
  }
  const added = lines.size ? addNotice(node, lines, text) : null;
  const needed = Math.max(node.computeSize()[1], height);
  if (added) added.addedHeight = needed - height;
  node.setSize([node.size[0], needed]);
  node.setDirtyCanvas(true, true);
}

function addNotice(node, lines, text) {
  const element = Object.assign(document.createElement("div"), { className: "mct-notice" });
  for (const [textContent, className] of lines) {
    element.append(Object.assign(document.createElement("p"), { textContent, className }));
  }
  const heights = new Map();
  const height = () => {
    const width = Math.round(node.size[0]) - 2 * MARGIN;
    if (!heights.has(width)) heights.set(width, heightAt(element, width) + 2 * MARGIN);
    return heights.get(width);
  };
  const widget = node.addDOMWidget(WIDGET, WIDGET, element, {
    getValue: () => text,
    getMinHeight: height,
    getMaxHeight: height,
    margin: MARGIN,
    hideOnZoom: false,
    serialize: false,
  });
  widget.serialize = false;
  return widget;
}

// Measured on a copy, since the element itself is not in the page while its node is off the screen.
function heightAt(element, width) {
  const copy = document.body.appendChild(element.cloneNode(true));
  copy.style.cssText = `position: fixed; visibility: hidden; width: ${width}px; height: auto`;
  const height = copy.scrollHeight;
  copy.remove();
  return height;
}

function listen(event, handle) {
  api.addEventListener(event, ({ detail }) => {
    handle(detail);
    refresh();
  });
}

app.registerExtension({
  name: "MCT.Notices",
  setup() {
    document.head.append(Object.assign(document.createElement("style"), { textContent: STYLE }));
    // A run starts by naming its cached nodes. Every other node will report again if it has cause to.
    listen("execution_cached", ({ nodes }) => {
      const kept = [...(reports.get(rootGraph().id) ?? [])].filter(
        ([id, lines]) => nodes.includes(id) && !lines.some(({ level }) => level === "error"),
      );
      reports.set(rootGraph().id, (running = new Map(kept)));
    });
    listen("executed", ({ node, display_node, output }) => {
      const level = (text) => (output.warnings?.includes(text) ? "warning" : "fact");
      const texts = Array.isArray(output?.text) ? output.text : [];
      running.set(String(display_node ?? node), texts.map((text) => ({ level: level(text), text })));
    });
    listen("execution_error", ({ node_id, exception_message }) => {
      running.set(String(node_id), [{ level: "error", text: exception_message.trim() }]);
    });
  },
  nodeCreated(node) {
    const model = isOurs(node.comfyClass) && widgetNamed(node, "model");
    if (model) afterCalling(model, "callback", refresh);
  },
  afterConfigureGraph: refresh,
  refreshComboInNodes: refresh,
});
