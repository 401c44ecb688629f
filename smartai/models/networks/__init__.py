"""The SMART-AI networks."""
