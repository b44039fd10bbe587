"""The table of nodes that ComfyUI reads. The nodes themselves are in mct_nodes/nodes/."""

from .mct_nodes.nodes import clips, fitting, grading, models, saving

NODES = (*models.NODES, *grading.NODES, *fitting.NODES, *clips.NODES, *saving.NODES)
NODE_CLASS_MAPPINGS = {node.__name__: node for node in NODES}
NODE_DISPLAY_NAME_MAPPINGS = {node.__name__: node.TITLE for node in NODES}
