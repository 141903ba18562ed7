"""The web application of `duologue review`. It needs the extra `serve`."""
