"""The HTTP and WebSocket service. It needs the extra `serve`."""
