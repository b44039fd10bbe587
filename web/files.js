// Gives the pack's file nodes what ComfyUI gives its own: dates in a prefix, and an upload button.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { isOurs, widgetNamed } from "./graph.js";

const EXTENSION = ".safetensors";

async function upload(node, file) {
  const body = new FormData();
  body.append("image", file); // the route takes any file under this name
  body.append("subfolder", "curves");
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) {
    app.extensionManager.toast.add({ severity: "error", summary: `${file.name} was not uploaded`, detail: response.statusText });
    return;
  }
  const { name, subfolder } = await response.json();
  const widget = widgetNamed(node, "file");
  const value = `${subfolder}/${name} [input]`;
  if (!widget.options.values.includes(value)) widget.options.values.push(value);
  widget.value = value;
  widget.callback?.(value);
  node.setDirtyCanvas(true);
}

function addUpload(node) {
  const choose = () => {
    const input = Object.assign(document.createElement("input"), { type: "file", accept: EXTENSION });
    input.onchange = () => input.files.length && upload(node, input.files[0]);
    input.click();
  };
  const button = node.addWidget("button", "upload", null, choose, { serialize: false });
  Object.assign(button, { label: "choose file to upload", serialize: false });
  node.onDragOver = (event) => event.dataTransfer.types.includes("Files");
  node.onDragDrop = (event) => {
    const file = [...event.dataTransfer.files].find(({ name }) => name.endsWith(EXTENSION));
    if (file) upload(node, file);
    return Boolean(file);
  };
}

app.registerExtension({
  name: "MCT.Files",
  nodeCreated(node) {
    if (!isOurs(node.comfyClass)) return;
    if (node.comfyClass === "MCTLoadCurves") addUpload(node);
    const prefix = widgetNamed(node, "filename_prefix");
    if (prefix) prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
  },
});
