// What the pack's scripts share about ComfyUI's graph.

import { app } from "../../scripts/app.js";

export const rootGraph = () => app.rootGraph ?? app.graph;

export const isOurs = (type) => typeof type === "string" && type.startsWith("MCT");

// Every node, with its id in a prompt. A node inside a block has an id such as "5:3".
export function* allNodes(graph = rootGraph(), prefix = "") {
  for (const node of graph?.nodes ?? []) {
    yield [`${prefix}${node.id}`, node];
    if (node.subgraph) yield* allNodes(node.subgraph, `${prefix}${node.id}:`);
  }
}

export const widgetNamed = (node, name) => node.widgets?.find((widget) => widget.name === name);

// Calls `after` with the arguments of a method, once the method has run.
export function afterCalling(object, method, after) {
  const original = object[method];
  object[method] = function (...given) {
    const result = original?.apply(this, given);
    after.apply(this, given);
    return result;
  };
}
