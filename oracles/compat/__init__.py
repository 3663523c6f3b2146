"""Every private torch name and every difference between versions. Capabilities are probed, never versions."""
