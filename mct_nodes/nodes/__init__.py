"""The ComfyUI nodes, one file for each topic. Each node is a schema and a call into the library."""
