// Gives the pack's blocks their widgets' tooltips, and repairs the blocks of release 0.4.0 in saved workflows.

import { app } from "../../scripts/app.js";
import { afterCalling, isOurs, widgetNamed } from "./graph.js";

const BLOCK_INPUTS = -10; // the id that a block's own inputs have in its links
const BLOCK_ITSELF = "-1";

// A widget listed under the block itself is quarantined by the frontend, with a value that then overrides the user's.
function repair(block, definition) {
  const properties = block.properties ?? {};
  const others = properties.proxyWidgetErrorQuarantine?.filter((entry) => entry.originalEntry[0] !== BLOCK_ITSELF);
  if (others) properties.proxyWidgetErrorQuarantine = others;
  for (const entry of Array.isArray(properties.proxyWidgets) ? properties.proxyWidgets : []) {
    const slot = definition.inputs.findIndex(({ name }) => name === entry[1]);
    const link = definition.links.find((link) => link.origin_id == BLOCK_INPUTS && link.origin_slot === slot);
    const inner = link && definition.nodes.find(({ id }) => id == link.target_id);
    if (entry[0] === BLOCK_ITSELF && isOurs(inner?.type)) entry.splice(0, 2, String(inner.id), inner.inputs[link.target_slot].name);
  }
}

function addTooltips(block) {
  for (const input of block.subgraph?.inputs ?? []) {
    const link = block.subgraph.getLink(input.linkIds[0]);
    const inner = link && block.subgraph.getNodeById(link.target_id);
    const widget = widgetNamed(block, input.name);
    if (widget && isOurs(inner?.type)) {
      widget.tooltip = inner.constructor.nodeData?.inputs?.[inner.inputs[link.target_slot].name]?.tooltip;
    }
  }
}

app.registerExtension({
  name: "MCT.Blueprints",
  beforeConfigureGraph(workflow) {
    const definitions = workflow?.definitions?.subgraphs ?? [];
    for (const block of [workflow, ...definitions].flatMap((graph) => graph?.nodes ?? [])) {
      const definition = definitions.find(({ id }) => id === block.type);
      if (definition?.nodes?.some(({ type }) => isOurs(type))) repair(block, definition);
    }
  },
  nodeCreated(node) {
    // On hover, since a block's widgets are made after this call, and can be made again.
    if (node.subgraph) afterCalling(node, "onMouseEnter", () => addTooltips(node));
  },
});
