"""Evidence about a node: its columns, its position and degrees in the graph, and nearby labels."""
