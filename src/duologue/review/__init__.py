"""Search and review of an output directory: its index, its checks and the web application."""
